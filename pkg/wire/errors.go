package wire

import (
	"net/http"

	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

// Errors is the body of every answer that is not a success.
type Errors struct {
	Errors problem.List `json:"errors"`
}

var statuses = map[problem.Kind]int{
	problem.Invalid:         http.StatusBadRequest,
	problem.Unauthenticated: http.StatusUnauthorized,
	problem.Forbidden:       http.StatusForbidden,
	problem.NotFound:        http.StatusNotFound,
	problem.Conflict:        http.StatusConflict,
	problem.TooLarge:        http.StatusRequestEntityTooLarge,
	problem.TooMany:         http.StatusTooManyRequests,
}

// Status returns the HTTP status for one or more problems. A mixture of kinds counts as Invalid.
func Status(problems problem.List) int {
	for _, p := range problems {
		if p.Kind != problems[0].Kind {
			return statuses[problem.Invalid]
		}
	}
	return statuses[problems[0].Kind]
}

// Kind is the inverse of Status. Any other status gives Invalid.
func Kind(status int) problem.Kind {
	for kind, s := range statuses {
		if s == status {
			return kind
		}
	}
	return problem.Invalid
}
