//go:build interop

package clients

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// guardedServer refuses anonymous callers. The shop may only read and register itself.
type guardedServer struct {
	*harness.Server
	operator  *harness.Eureka
	shopToken string
}

func startGuardedServer(t *testing.T) guardedServer {
	shopToken, operatorToken := rand.Text(), rand.Text()
	server := harness.NewServer(t).WriteConfig(fmt.Sprintf(`
access:
  credentials:
    - {name: shop, hashes: ["sha256:%x"], roles: [read, register], names: [shop]}
    - {name: operator, hashes: ["sha256:%x"], roles: [read, register, operate], names: ["*"]}
`, sha256.Sum256([]byte(shopToken)), sha256.Sum256([]byte(operatorToken)))).Start()
	return guardedServer{server, harness.NewEureka(t, harness.WithUser(server.EurekaURL(), "operator", operatorToken)), shopToken}
}
