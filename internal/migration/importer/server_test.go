package importer

import (
	"strings"
	"testing"

	"golang.org/x/crypto/bcrypt"
)

func TestServer(t *testing.T) {
	const (
		port, local = "server.port=8761; ", "eureka-addr: '127.0.0.1:8761', "
		zone        = "eureka.client.service-url.defaultZone="
		hash        = "$2a$04$abcdefghijklmnopqrstuuabcdefghijklmnopqrstuvwxyz01234"
		user        = "spring.security.user.password={bcrypt}" + hash + "; "
		access      = "access: {credentials: [{name: user, hashes: ['{bcrypt}" + hash + "'], roles: [read, register, peer, operate], names: ['*']}]}"
	)
	runExamples(t, map[string]example{
		"leases": {
			properties: "eureka.server.enableSelfPreservation=off; eureka.server.renewal-percent-threshold=0.85; " +
				"eureka.server.eviction-interval-timer-in-ms=4000; eureka.server.wait-time-in-ms-when-sync-empty=60000",
			settings: "eureka-addr: '127.0.0.1:8080', self-preservation: false, self-preservation-share: 0.15, sweep-interval: 4s, warm-up: 1m0s",
		},
		"a port with no value":        {properties: "server.port=${PORT}; eureka.server.x=1", says: "${PORT} has no value"},
		"keys copied into a caller":   {properties: "eureka.server.x=1; feign.x=1", says: "pass --as server"},
		"a client named after Eureka": {properties: "spring.application.name=config-client-eureka", says: "a caller's"},
		"alone":                       {properties: "server.port=9; " + zone + "http://localhost:${server.port}/eureka", settings: "eureka-addr: '127.0.0.1:9'", says: "no peers"},
		"open with a credential":      {properties: port + user, settings: "eureka-addr: ':8761', " + access},
		"closed without its TLS":      {properties: port + user + "server.ssl.key-store=a.p12", settings: local + access, says: "TLS settings"},
		"closed without its mTLS":     {properties: port + user + "server.ssl.client-auth=need", settings: local + access},
		"closed without a password":   {properties: port + "server.address=0.0.0.0; spring.security.user.password=${P}", settings: local, says: "${P} has no value"},
		"an encrypted password":       {properties: port + "spring.security.user.password={cipher}abc", settings: local, says: "it is encrypted"},
		"a name that cannot be used":  {properties: port + user + "spring.security.user.name=a b", settings: local, says: "its name must be"},
		"a JHipster Registry":         {properties: port + "eureka.instance.appname=jhipster-registry", settings: local, says: "also a Spring Cloud Config Server"},
		"any other Config Server":     {properties: port + "spring.cloud.config.server.prefix=/config", settings: local, says: "which Rollcall does not replace"},
		"PEM files": {
			properties: port + "server.ssl.certificate=file:/a/cert.pem; server.ssl.certificate-private-key=/a/key.pem",
			settings:   local + "tls-cert: /a/cert.pem, tls-key: /a/key.pem",
		},
		"peers' passwords": {
			properties: port + zone + "http://u:12,3/#@?@a.test:1/eureka, https://u:${P}@b.test/eureka/",
			settings:   local + "peer: ['http://u@a.test:1/eureka/', 'https://u@b.test/eureka/'], peer-password-file: peer-password",
		},
		"a peer with no value": {properties: port + zone + "http://a.test/eureka,http://${B}/eureka", settings: local, says: "${B} has no value"},
		"zones": {
			properties: port + "eureka.client.region=eu; eureka.client.availability-zones.eu=a,b; eureka.client.service-url.a=http://a.test/eureka; " +
				"eureka.client.service-url.b=http://b.test/eureka,http://a.test/eureka/; eureka.client.service-url.c=http://c.test/eureka",
			settings: local + "peer: ['http://a.test/eureka/', 'http://b.test/eureka/']", says: "gives no peer",
		},
	})
}

func TestAMissingSpaceAfterAColonIsNamed(t *testing.T) {
	for _, text := range []string{"server:\n  port:\u00a0${PORT:8761}", "a:\n  ribbon:\n    ReadTimeout:5", "spring.security.user:\n  password:s3cret"} {
		if result := importText(t, "a.yml", text, Options{}); !strings.Contains(result, "plain space") || strings.Contains(result, "s3cret") {
			t.Errorf("%q gave:\n%s", text, result)
		}
	}
}

func TestPasswordsAreHashedAsSpringReadsThem(t *testing.T) {
	for written, password := range map[string]string{"'s3cret #1'": "s3cret #1", "'{noop}s3cret'": "s3cret", "0123": "83", "${P:s3cret}": "s3cret"} {
		result := importText(t, "a.yml", "server.port: 8761\nsecurity.user.password: "+written, Options{})
		hash := check(t, t.TempDir(), result).Access.Credentials[0].Hashes[0]
		if bcrypt.CompareHashAndPassword([]byte(hash), []byte(password)) != nil || strings.Contains(result, "s3cret") {
			t.Errorf("%s: want the hash of %q alone; got\n%s", written, password, result)
		}
	}
}
