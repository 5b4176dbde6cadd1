//go:build interop

package clients

import (
	"regexp"
	"strings"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/e2e/interop/programs"
)

// example returns the documentation's code in a language, aimed at server.
func example(t *testing.T, language string, server *harness.Server) string {
	t.Helper()
	code := harness.DocExample(t, "eureka-clients.md", language, "127.0.0.1:8761")
	return strings.ReplaceAll(code, "127.0.0.1:8761", server.EurekaAddr)
}

var examplePort = regexp.MustCompile(`\b8080\b`)

func TestTheDocumentedExamplesRegister(t *testing.T) {
	t.Parallel()
	for language, run := range map[string]func(t *testing.T, code string){
		"properties": func(t *testing.T, code string) {
			service := programs.NewSpringService(t, programs.SpringOptions{})
			service.Properties = strings.Fields(code)
			service.Launch()
			service.WaitLog("Started Service")
		},
		"python": func(t *testing.T, code string) {
			harness.Start(t, harness.Command{Path: programs.PythonInterpreter(t), Args: []string{"-c", code}})
		},
		"js": func(t *testing.T, code string) {
			harness.Start(t, harness.Command{Path: "node", Args: []string{"-e", code}, Dir: programs.NodePackage(t)})
		},
		"go": func(t *testing.T, code string) {
			program := t.TempDir() + "/shop"
			module := harness.Root(t, "e2e", "interop", "programs", "fargo")
			harness.Must(t, harness.Exec(module, "go", "build", "-o", program, harness.WriteFile(t, "main.go", code)))
			harness.Start(t, harness.Command{Path: program})
		},
	} {
		t.Run(language, func(t *testing.T) {
			t.Parallel()
			server := harness.StartServer(t)
			addr := harness.FreeAddr(t)
			_, port, _ := strings.Cut(addr, ":")
			run(t, examplePort.ReplaceAllString(example(t, language, server), port))
			waitListed(t, server.Eureka(), "SHOP", addr)
		})
	}
}
