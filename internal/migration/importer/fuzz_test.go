package importer

import (
	"strings"
	"testing"

	"github.com/rollcall-mesh/rollcall/internal/migration/importer/spring"
)

func FuzzAnImportIsAValidConfigOrAnErrorInTheInput(f *testing.F) {
	f.Add(false, "a.ribbon.listOfServers=http://a.test:1,b.test\nribbon.ReadTimeout=${T:3000}\n#---\nspring.profiles=dev\nzuul.routes.a=/a/**\n"+
		"eureka.client.service-url.defaultZone=http://u:p@a.test/eureka/\neureka.server.remoteRegionUrlsWithName.us=http://b.test/eureka/\n")
	f.Add(true, "spring.cloud:\n  loadbalancer: {retry: {backoff: {enabled: true, min-backoff: PT1S}, retryable-status-codes: [503]}}\n"+
		"  gateway.routes:\n  - {id: a, uri: 'lb://a', predicates: ['Path=/a/**', 'Host=**.test'], filters: [StripPrefix=1, 'SetRequestHeader=K,v']}\n")
	f.Fuzz(func(t *testing.T, isYAML bool, text string) {
		name := map[bool]string{false: "application.properties", true: "application.yml"}[isYAML]
		if strings.Contains(spring.Relax(text), "user.password") {
			return // hashing is slow on purpose
		}
		result, err := Import([]spring.File{{Name: name, Content: strings.NewReader(text)}}, Options{})
		if err != nil && strings.HasPrefix(err.Error(), "the result") {
			t.Fatal(err)
		} else if err == nil && check(t, t.TempDir(), string(result.YAML)).Pprof {
			t.Fatalf("text became a setting:\n%s", result.YAML)
		}
	})
}
