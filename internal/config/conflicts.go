package config

import (
	"fmt"
	"maps"
	"slices"

	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

// admit replaces files with the versions offered, as far as they do not conflict.
func admit(files, offered fileSet) (fileSet, Problems) {
	// All at once is the usual case, and the only one in which two files can trade services.
	all := maps.Clone(files)
	maps.Copy(all, offered)
	if conflicts(all.sorted()...) == nil {
		return all, nil
	}
	for {
		var problems Problems
		waiting := len(offered)
		for _, path := range slices.Sorted(maps.Keys(offered)) {
			others := maps.Clone(files)
			delete(others, path)
			if conflicts(append(others.sorted(), offered[path].File)...) != nil {
				problems = append(problems, others.conflictsWith(offered[path])...)
				continue
			}
			files[path] = offered[path]
			delete(offered, path)
		}
		if len(offered) == waiting {
			return files, problems
		}
	}
}

// conflictsWith lists what a file claims that these have, each with the file that has it.
func (f fileSet) conflictsWith(file *parsed) Problems {
	var problems Problems
	for _, path := range slices.Sorted(maps.Keys(f)) {
		for _, problem := range file.locate(conflicts(f[path].File, file.File)) {
			problem.Message += ": " + path
			problems = append(problems, problem)
		}
	}
	return problems
}

// conflicts lists what keeps files from being in force together. A problem's path is in the later file.
func conflicts(files ...File) []policy.Problem {
	policies := make([]policy.File, len(files))
	for i, file := range files {
		policies[i] = file.File
	}
	_, problems := policy.Combine(policies...)
	return append(problems, sharedPorts(files...)...)
}

// sharedPorts finds views' ports that are also a service's local-port. A sidecar can open only one of the two, which
// would get the other's calls.
func sharedPorts(files ...File) (problems []policy.Problem) {
	for viewsAt, withViews := range files {
		for _, port := range withViews.Views.Ports() {
			for servicesAt, file := range files {
				for name, service := range file.Services {
					if service.LocalPort != int(port.Port) || port.Port == 0 {
						continue
					}
					problem := policy.Problem{
						Path:    []string{"services", name, "local-port"},
						Message: fmt.Sprintf("port %d already leads to %s in view %s", port.Port, port.Service, port.View),
					}
					if viewsAt > servicesAt {
						problem.Path = []string{"views", port.View, "services", port.Service}
						problem.Message = fmt.Sprintf("port %d is the local-port of %s", port.Port, name)
					}
					problems = append(problems, problem)
				}
			}
		}
	}
	return problems
}
