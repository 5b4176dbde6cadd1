package config

import (
	"reflect"
	"testing"
)

// The last good policy is saved as this text, and must be the same policy at the next start.
func FuzzAValidPolicyIsSavedAndReadsBack(f *testing.F) {
	f.Add("defaults: &d {balancing: random, retries: {statuses: [], methods: GET}}\nservices:\n  Orders: {<<: *d, subsets: {old: {version: 1.10}}}\n")
	f.Add("services:\n  a: {endpoints: ['127.0.0.1:80'], protocol: tcp, local-port: 5432}\n  b: {rollout: {steps: [5, 50], step-time: 1 m}, mtls: strict, allow: [a]}\n")
	f.Add("sidecars: {cart: {services: [a]}}\nservices: {a: {timeouts: {request: 2s}, health-check: {path: /ping}}}\n")
	f.Add("services: {a: {routes: [{path-prefix: /b/, service: b, rewrite-prefix: /v2/, methods: [GET], query: {q: a%20b}, headers: {K: v}}]}}\n")
	f.Add("gateways: {edge: {jwt: {issuer: 'https://a.test/', jwks-file: /k.json}, expose: [{service: a, request-headers: {remove: [Cookie]}}]}}\n")
	f.Fuzz(func(t *testing.T, text string) {
		first, problems := decodePolicy("a.yaml", []byte(text))
		for _, problem := range problems {
			if problem.File != "a.yaml" || problem.Message == "" || problem.Line > len(text)+1 {
				t.Fatalf("%#v does not say where or what", problem)
			}
		}
		if problems != nil {
			return
		}
		written := policyText(first.File.File)
		again, problems := decodePolicy("saved", []byte(written))
		if problems != nil || !reflect.DeepEqual(again.File.File, first.File.File) {
			t.Fatalf("it was saved as:\n%s\n%v", written, problems)
		}
	})
}
