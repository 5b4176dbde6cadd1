package config

import (
	"maps"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/rollcall-mesh/rollcall/registry/eureka/serviceurl"
	"github.com/rollcall-mesh/rollcall/snapshot/address"
	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

// RegionSettings place a node among regions.
type RegionSettings struct {
	Region         string `yaml:"region" help:"the name of this node's region, which is then skipped in regions and in failover"`
	RegionFallback bool   `yaml:"region-fallback" help:"as on Eureka, list other regions' instances to Eureka clients that ask for no region"`
}

// Regions holds regions by name, in any letter case.
type Regions map[string]Region

// Region is another cluster, which is followed and never written to.
type Region struct {
	URL          []string `yaml:"url" single:"true" secret:"true" help:"The Eureka URL of the region's Rollcall or Java Eureka. Give several of one cluster to fail over."`
	Apps         []string `yaml:"apps,omitempty" help:"The only apps that Eureka clients' lists take from the region. The default is all."`
	Trust        bool     `yaml:"trust,omitempty" help:"Have this region's sidecars accept the certificates that the region issues, for any app. It needs https, and --region."`
	PasswordFile string   `yaml:"password-file,omitempty" help:"A file with the password or token for each URL that has a user but no password. It needs the read role."`
	CA           string   `yaml:"ca,omitempty" help:"A CA file that verifies the region's servers. The default is the system's."`
	Cert         string   `yaml:"cert,omitempty" help:"A client certificate file to show them."`
	Key          string   `yaml:"key,omitempty" help:"The key file for cert."`
}

// URLs also splits at commas, as Eureka's defaultZone does.
func (r Region) URLs() []string { return strings.Split(strings.Join(r.URL, ","), ",") }

var regionName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$`)

// RegionNameProblem says why a region cannot have a name, or is empty.
func RegionNameProblem(name string) string {
	switch {
	case !regionName.MatchString(name):
		return "must be a name of letters, digits, '-', '_' and '.', 63 at most, such as us-east-1"
	case strings.EqualFold(name, serviceurl.NoRemoteRegion):
		return "cannot be " + serviceurl.NoRemoteRegion + ", which asks a server for no remote region"
	}
	return ""
}

func (s RegionSettings) validateRegion(report func(message string, path ...string)) {
	if problem := RegionNameProblem(s.Region); s.Region != "" && problem != "" {
		report(problem, "region")
	}
}

// Validate reports each mistake with the path of its field.
func (c Regions) Validate(report func(message string, path ...string)) {
	seen := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(c)) {
		region := c[name]
		if problem := RegionNameProblem(name); problem != "" {
			report(problem, name)
		}
		if seen[strings.ToLower(name)] {
			report("is listed twice, since letter case means nothing in a name", name)
		}
		seen[strings.ToLower(name)] = true
		if urls, err := serviceurl.ParseAll(region.URLs()); len(region.URL) == 0 {
			report("needs a url, such as https://rollcall.example.com:8761/eureka/", name)
		} else if err != nil {
			report(err.Error(), name, "url")
		} else if region.Trust && slices.ContainsFunc(urls, isInTheClear) {
			report("needs https URLs, since whoever answers there could pose as any app", name, "trust")
		}
		if (region.Cert == "") != (region.Key == "") {
			report("needs both cert and key, or neither", name)
		}
	}
}

// isInTheClear reports whether someone on the network could answer in place of a server.
func isInTheClear(server *url.URL) bool {
	host, _ := address.ParseHost(server.Hostname())
	return server.Scheme != "https" && !host.IP.IsLoopback() && host.Name != "localhost"
}

// resolvePaths puts the regions' files beside the config file.
func (c Regions) resolvePaths(resolve func(path *string, field ...string)) {
	for name, region := range c {
		for key, path := range map[string]*string{"password-file": &region.PasswordFile, "ca": &region.CA, "cert": &region.Cert, "key": &region.Key} {
			resolve(path, "regions", name, key)
		}
		c[name] = region
	}
}

// RemoteRegions returns the regions other than the node's own, by their names in lower case.
func (c *Config) RemoteRegions() Regions {
	remote := Regions{}
	for name, region := range c.Regions {
		if !strings.EqualFold(name, c.Region) {
			remote[strings.ToLower(name)] = region
		}
	}
	return remote
}

// unknownRegions finds where a policy fails over to a region that is neither listed nor the node's own. It finds
// nothing if no region is listed, as when a team checks its policy file alone. A server then warns in its status.
func unknownRegions(file policy.File, own string, regions Regions) (problems []policy.Problem) {
	if len(regions) == 0 {
		return nil
	}
	known := slices.Sorted(maps.Keys(regions))
	check := func(settings policy.Settings, path ...string) {
		for _, name := range settings.Failover {
			if is := func(other string) bool { return strings.EqualFold(other, name) }; !is(own) && !slices.ContainsFunc(known, is) {
				problems = append(problems, policy.Problem{Path: append(path, "failover"), Message: name + " is not listed under regions in the config file"})
			}
		}
	}
	if file.Defaults != nil {
		check(*file.Defaults, "defaults")
	}
	for _, name := range slices.Sorted(maps.Keys(file.Services)) {
		check(file.Services[name].Settings, "services", name)
	}
	return problems
}

func regionsNeedingRestart(running Regions, file *parsed) Problems {
	if len(running)+len(file.Regions) == 0 || reflect.DeepEqual(running, file.Regions) {
		return nil
	}
	return Problems{file.document.Problem(needsRestart, "regions")}
}
