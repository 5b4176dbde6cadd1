package config

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"

	"github.com/rollcall-mesh/rollcall/internal/config/strict"
)

// site is a directory with a config file and a policy directory.
type site struct {
	*testing.T
	dir    string
	loader *Loader
}

func newSite(t *testing.T) *site {
	s := &site{T: t, dir: t.TempDir()}
	s.write("rollcall.yaml", "policy-dir: teams\n")
	s.write("teams/a.yaml", "services: {orders: {}}\n")
	s.write("teams/b.yml", "services: {carts: {}}\n")
	s.write("teams/.a.yaml", "an editor's own file")
	return s
}

func (s *site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) write(name, text string) {
	s.must(os.MkdirAll(filepath.Dir(filepath.Join(s.dir, name)), 0o700))
	s.must(os.WriteFile(filepath.Join(s.dir, name), []byte(text), 0o600))
}

func (s *site) load(args ...string) (err error) {
	var sources Sources
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	sources.AddConfigFlag(flags)
	sources.AddSettingFlags(flags)
	s.must(flags.Parse(append(args, "--config", filepath.Join(s.dir, "rollcall.yaml"))))
	s.loader, err = sources.Load()
	return err
}

// expect reloads, and checks the services that have a policy and how each problem begins.
func (s *site) expect(services string, problems ...string) {
	s.Helper()
	config := s.loader.reload()
	if got := strings.Join(config.Policy.Names(), " "); got != services {
		s.Errorf("services = %q, want %q", got, services)
	}
	if !slices.EqualFunc(config.Problems, problems, func(got strict.Problem, want string) bool {
		return strings.HasPrefix(got.Error(), filepath.Join(s.dir, want))
	}) {
		s.Errorf("problems:\n%v\nwant %q", config.Problems, problems)
	}
}

func TestFlagsBeatVariablesWhichBeatTheFile(t *testing.T) {
	s := newSite(t)
	s.write("rollcall.yaml", "max-instances: 1\nsweep-interval: 1s\nnode-name: file\ndata-dir: state\n")
	t.Setenv("ROLLCALL_MAX_INSTANCES", "2")
	t.Setenv("ROLLCALL_SWEEP_INTERVAL", "2s")
	s.must(s.load("--max-instances=3", "--self-preservation=false"))
	got := s.loader.Current()
	if got.MaxInstances != 3 || got.SweepInterval != 2*time.Second || got.NodeName != "file" || got.SelfPreservation ||
		got.DataDir != filepath.Join(s.dir, "state") || got.XDSAddr != "127.0.0.1:18000" {
		t.Errorf("settings = %+v", got.Settings)
	}
}

func TestABadSettingIsBlamedOnWhereItCameFrom(t *testing.T) {
	t.Setenv("ROLLCALL_PPROF", "maybe")
	err := newSite(t).load("--xds-addr=18000")
	if want := "ROLLCALL_PPROF: must be true or false\n--xds-addr: must be a host and a port"; err == nil || !strings.HasPrefix(err.Error(), want) {
		t.Errorf("error = %v", err)
	}
}

func TestABrokenFileFailsALoad(t *testing.T) {
	s := newSite(t)
	s.write("teams/c.yaml", "eureka-addr: :1\n")
	if err := s.load(); err == nil || !strings.Contains(err.Error(), "c.yaml:1: eureka-addr: unknown key") {
		t.Errorf("error = %v", err)
	}
}

func TestAnEmptiedPolicyFileFailsALoad(t *testing.T) {
	s := newSite(t)
	s.write("teams/a.yaml", "")
	if err := s.load(); err == nil || !strings.Contains(err.Error(), "a.yaml: is empty") {
		t.Errorf("error = %v", err)
	}
}

func TestABadFileChangesNothingAndHoldsBackNoOther(t *testing.T) {
	for text, problem := range map[string]string{
		"services: {orders: {":      "teams/a.yaml:1: not valid YAML",
		"services:\n":               "teams/a.yaml:1: services: has no value",
		"":                          "teams/a.yaml: is empty",
		"# orders\n":                "teams/a.yaml: is empty",
		"servics: {}\n":             `teams/a.yaml:1: servics: unknown key; did you mean "services"?`,
		"services:\n  Carts: {}\n":  "teams/a.yaml:2: services.Carts: is already set in another file",
		"services:\n  'a b*': {}\n": "teams/a.yaml:2: services.a b*: ",
	} {
		s := newSite(t)
		s.must(s.load())
		s.write("teams/a.yaml", text)
		s.write("teams/b.yml", "services: {carts: {}, stock: {}}\n")
		s.expect("carts orders stock", problem)
		s.write("teams/a.yaml", "{}")
		s.expect("carts stock")
	}
}

func TestFilesCanTradeServicesAndBeRemoved(t *testing.T) {
	s := newSite(t)
	s.must(s.load())
	s.write("teams/a.yaml", "services: {carts: {}}\n")
	s.write("teams/b.yml", "services: {orders: {}}\n")
	s.expect("carts orders")
	s.must(os.Remove(filepath.Join(s.dir, "teams/a.yaml")))
	s.expect("orders")
	s.must(os.RemoveAll(s.dir))
	s.expect("orders", "rollcall.yaml: cannot be read", "teams: cannot be read")
}

func TestASettingThatNeedsARestartSaysSo(t *testing.T) {
	s := newSite(t)
	s.must(s.load("--log-level=debug"))
	s.write("rollcall.yaml", "policy-dir: teams\nxds-addr: 127.0.0.1:1\nlog-level: warn\nservices: {stock: {}}\n")
	s.expect("carts orders stock", "rollcall.yaml:2: xds-addr: has changed, and takes effect only after a restart")
	if addr := s.loader.Current().XDSAddr; addr != "127.0.0.1:18000" {
		t.Errorf("the address in force is %s", addr)
	}
}

func TestAConflictNamesBothFiles(t *testing.T) {
	s := newSite(t)
	s.must(s.load())
	s.write("teams/0.yaml", "services: {carts: {}}\n")
	s.expect("carts orders", "teams/0.yaml:1: services.carts: is already set in another file: "+filepath.Join(s.dir, "teams/b.yml"))
}

func TestAViewsPortIsNoServicesLocalPort(t *testing.T) {
	const view, local = "policy-dir: teams\nviews: {canary: {services: {carts: 15101}}}\n", "services: {cache: {local-port: 15101}}\n"
	s := newSite(t)
	s.must(s.load())
	s.write("rollcall.yaml", view+local)
	s.expect("carts orders", "rollcall.yaml:3: services.cache.local-port: port 15101 already leads to carts in view canary")
	s.write("rollcall.yaml", view)
	s.expect("carts orders")
	s.write("teams/c.yaml", local)
	s.expect("carts orders", "teams/c.yaml:1: services.cache.local-port: port 15101 already leads to carts")
	s.write("rollcall.yaml", "policy-dir: teams\n")
	s.expect("cache carts orders")
	s.write("rollcall.yaml", view)
	s.expect("cache carts orders", "rollcall.yaml:2: views.canary.services.carts: port 15101 is the local-port of cache")
}

func TestATildeIsTheHomeDirectory(t *testing.T) {
	s := newSite(t)
	t.Setenv("HOME", "/home/pat")
	s.write("rollcall.yaml", "data-dir: ~/state\ntls-cert: ~cert.pem\n")
	s.must(s.load("--tls-key=~/key.pem", "--tls-client-ca=ca.pem"))
	got := s.loader.Current()
	if got.DataDir != "/home/pat/state" || got.TLSKey != "/home/pat/key.pem" || got.TLSClientCA != "ca.pem" ||
		got.TLSCert != filepath.Join(s.dir, "~cert.pem") {
		t.Errorf("settings = %+v", got.Settings)
	}
}

func TestSettingsThatCouldNotStartAreMistakes(t *testing.T) {
	for text, want := range map[string]string{
		"tls-cert: a.pem":            "tls-cert: needs tls-key",
		"xds-tls-key: a.pem":         "xds-tls-key: needs xds-tls-cert",
		"tls-client-ca: a.pem":       "tls-client-ca: needs tls-cert and tls-key",
		"xds-addr: 127.0.0.1:180000": "xds-addr: port 180000 is above 65535",
		"max-instances: 1,000":       "max-instances: must be a whole number, in digits alone",
	} {
		s := newSite(t)
		s.write("rollcall.yaml", text)
		if err := s.load(); err == nil || !strings.HasSuffix(err.Error(), "rollcall.yaml:1: "+want) {
			t.Errorf("%s: error = %v, want %s", text, err, want)
		}
	}
}

func TestOnlyMisspeltVariablesAreReported(t *testing.T) {
	for name := range strings.FieldsSeq("TLS_CRT TLS_KEY CONFIG SERVER TOKEN TOKEN_FILE CA CERT KEY PORT PORT_8761_TCP SERVICE_HOST SERVICE_PORT SERVICE_PORT_XDS") {
		t.Setenv("ROLLCALL_"+name, "x")
	}
	if got, want := MisspeltVariables(), `ROLLCALL_TLS_CRT is not a setting; did you mean "TLS_CERT"?`; !slices.Equal(got, []string{want}) {
		t.Errorf("got %q, want only %q", got, want)
	}
}
