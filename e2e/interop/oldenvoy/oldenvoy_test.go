//go:build interop

// Package oldenvoy runs the main end-to-end tests again, on the oldest Envoy that Rollcall supports.
package oldenvoy

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

var oldest = harness.EnvoyRelease{Version: "1.36.4", Hashes: []string{
	"86dfc14ae7fad32de3b3ace54fbd400187c3b4fd6731781ff5bc633fa133f3f9",
	"05b06a19c4f6499c752f1a5a034a02752f0cdbd0422c3d8eb515237a36e82cd2",
	"c2db4ce7214ac9a32e45127c419f4db30a0ab0039885ba4e111d581e6edff9aa",
}}

// suites name the tests to run in each package. None stands for all.
var suites = map[string][]string{
	"mainjob":      nil,
	"mtls":         {"TestAServiceSwitchesOneInstanceAtATimeWithNoFailedRequest", "TestAllow", "TestRateLimit", "TestGRPC", "TestTCP"},
	"protocol":     nil,
	"transparency": nil,
	"traffic":      {"TestOnOneNode"},
	"views":        {"TestAMoveAndItsRollbackFailNoCall", "TestTheSidecarMakesTheTLSConnection"},
	"sidecar":      {"TestCallsInFlightFinish", "TestAnOpenTCPConnectionIsWaitedForUntilASecondSignal", "TestTheAgentRegistersAndProxies"},
	"routing": {
		"TestNoValidPolicyIsRejected", "TestRetriesRepeatOnlyWhatThePolicyAllows", "TestGatewayServesTLS",
		"TestGRPCThroughEnvoy", "TestOnDemandSidecarHoldsWhatItCalls", "TestSpansContinueTheCallersTraceAndNameTheCallee",
		"TestOneExposureKeepsItsSlashes", "TestGatewayReloadsRenamedCertificates",
		"TestATunnelToAServiceIsBalancedByRequest", "TestHostsOutsideTheMeshPassThrough", "TestPassthroughMakesNoOpenProxy",
		"TestAServicesNameNeverPassesThrough", "TestAnUnknownNameOnDemandNeverWaits", "TestWhatAnOnDemandSidecarHoldsNeedsNoServer",
		"TestRouteOptions", "TestGatewayNeverServesWithoutItsAuthorizationFilter", "TestAServiceOutsideTheRegistryGetsItsOwnHostAndSNI",
	},
}

func TestTheOldestEnvoy(t *testing.T) {
	envoy := oldest.Install(t)
	harness.Expect(t, harness.Run(t, harness.Command{Path: envoy, Args: []string{"--version"}}), 0, "/"+oldest.Version+"/")
	for name, tests := range suites {
		t.Run(name, func(t *testing.T) {
			args := []string{"test", "-count=1", "-v", "-parallel=6", "./e2e/" + name}
			if tests != nil {
				args = append(args, "-run=^("+strings.Join(tests, "|")+")$")
			}
			command := exec.CommandContext(t.Context(), "go", args...)
			command.Dir, command.Env = harness.Root(t), append(os.Environ(), "ENVOY="+envoy, "ROLLCALL_BIN="+harness.Binary(t))
			output, err := command.CombinedOutput()
			if err != nil {
				t.Fatalf("%v:\n%s", err, output)
			}
			for _, test := range tests {
				if !strings.Contains(string(output), "--- PASS: "+test+" ") {
					t.Errorf("e2e/%s has no %s", name, test)
				}
			}
		})
	}
}
