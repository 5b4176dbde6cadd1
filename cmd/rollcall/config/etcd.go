package config

// EtcdSettings keep a node's registry in etcd.
type EtcdSettings struct {
	Etcd []string `yaml:"etcd" help:"URL of an etcd member; nodes that share an etcd share a registry"`
}

func (s Settings) validateEtcd(report func(message string, path ...string)) {
	if len(s.Etcd) > 0 && s.DataDir != "" {
		report("cannot be combined with etcd: such a node keeps no state of its own", "data-dir")
	}
}
