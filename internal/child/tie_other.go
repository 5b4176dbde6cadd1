//go:build !linux

package child

import "syscall"

// tieToParent does nothing: only Linux can signal a child when its parent dies.
func tieToParent(*syscall.SysProcAttr, syscall.Signal) {}
