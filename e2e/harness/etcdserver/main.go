// Command etcdserver is etcd itself, built from its published server module.
// It has a module of its own so that Rollcall's go.mod lists only etcd's client.
package main

import (
	"os"

	"go.etcd.io/etcd/server/v3/etcdmain"
)

func main() { etcdmain.Main(os.Args) }
