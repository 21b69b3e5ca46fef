//go:build !unix

package shellworker

import (
	"errors"
	"os/exec"
)

var errNoShell = errors.New("the shell worker needs /bin/sh and process groups; run it on Linux or macOS, or under WSL")

func runInGroup(*exec.Cmd) error { return errNoShell }
