package wire

// ExecutorSettings says where a group's XXL-JOB executors are.
type ExecutorSettings struct {
	App       string   `json:"app,omitempty" doc:"The appname that executors register under. The default is the group's name."`
	Addresses []string `json:"addresses,omitempty" doc:"When given, these are used in place of those that register."`
}

// Executors is a group's settings, and the executors that they give now.
type Executors struct {
	ExecutorSettings
	Live []string `json:"live" doc:"In routing order."`
}

// Log is part of what an executor wrote during an attempt.
type Log struct {
	Attempt int    `json:"attempt" doc:"The attempt's number."`
	Text    string `json:"text"`
	Next    int    `json:"next_line" doc:"Pass as from_line for what follows."`
	End     bool   `json:"end" doc:"Set when nothing will follow."`
}
