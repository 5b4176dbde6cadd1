//go:build !linux

package agent

import "syscall"

// tieToAgent does nothing: only Linux can signal a child when its parent dies.
func tieToAgent(*syscall.SysProcAttr) {}
