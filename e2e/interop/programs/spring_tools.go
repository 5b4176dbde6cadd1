//go:build interop

package programs

import "github.com/rollcall-mesh/rollcall/e2e/harness"

// StartBootAdmin starts a Spring Boot Admin server that monitors what a registry lists, and does not register there.
func StartBootAdmin(t harness.T, eurekaURL string) *SpringApp {
	t.Helper()
	admin := &SpringApp{
		Addr:       harness.FreeAddr(t),
		Properties: append(quickClient("admin", eurekaURL), "eureka.client.register-with-eureka=false"),
		t:          t,
		java:       BuildJava(t, Spring2025.project(t, "interop.Admin", []string{"admin"}, "admin")),
		readyLog:   "Started Admin",
	}
	admin.Start()
	return admin
}

// BuildResolver builds a program that saves the properties that Spring resolves from folders of config files.
// spring/resolver/Resolver.java describes the folders.
func BuildResolver(t harness.T, release Release) Java {
	t.Helper()
	project := release.project(t, "interop.Resolver", []string{"resolver"}, "resolver")
	project.Version = "11" // Hoxton cannot read the class files of Java 17
	return BuildJava(t, project)
}
