package sidecar

import (
	"errors"
	"io"
	"net"
	"syscall"
)

// claimOnHost binds an abstract socket, whose name is shared by exactly the processes that share ports.
func claimOnHost(name string) (claim io.Closer, taken bool) {
	claim, err := net.ListenPacket("unixgram", "@"+name)
	return claim, errors.Is(err, syscall.EADDRINUSE)
}
