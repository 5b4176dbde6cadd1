package config

import (
	"maps"
	"os"
	"slices"
	"sync/atomic"

	"github.com/rollcall-mesh/rollcall/internal/auth/access"
	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

// Config is the configuration in force. Nothing may modify it.
type Config struct {
	Settings
	Access     access.Config
	Views      Views
	Namespaces Namespaces
	// Regions, like Settings, are those with which the node started.
	Regions Regions
	Policy  *policy.Policy
	// Problems lists what the files now say that is not in force.
	Problems Problems

	files fileSet
	// moving holds the entries that have left their files, and may be meant for one that was refused.
	moving entries
}

// fileSet holds files by path. The config file is there even if there is none, under its empty path.
type fileSet map[string]*parsed

// Loader keeps the last good version of each file. Reload and Recall must not run at once.
type Loader struct {
	sources *Sources
	current atomic.Pointer[Config]
}

// Load reads everything. Any mistake is an error, of type Problems.
func (s *Sources) Load() (*Loader, error) {
	loader, err := s.LoadToServe()
	if err == nil && loader.Current().Problems != nil {
		return nil, loader.Current().Problems
	}
	return loader, err
}

// LoadToServe is Load, but leaves mistakes in the policy directory's files to the caller, in Config.Problems.
// If there are any, the policy is not fit to serve until Recall has succeeded.
//
// The config file gets no such tolerance. One wrong indent there can turn the access section into a service's policy.
func (s *Sources) LoadToServe() (*Loader, error) {
	main, problems := s.parseConfig()
	if problems == nil {
		_, problems = policyFiles(main.PolicyDir)
	}
	if problems != nil {
		return nil, problems
	}
	loader := &Loader{sources: s}
	// The config file is in force from the first, so that a conflict is always another file's.
	loader.update(&Config{Settings: main.Settings, Regions: main.Regions, files: fileSet{s.Path: main}}, main, nil)
	return loader, nil
}

// Current returns the configuration in force.
func (l *Loader) Current() *Config { return l.current.Load() }

// reload takes in each file that is good, and keeps the last good version of each that is not.
func (l *Loader) reload() *Config {
	main, problems := l.sources.parseConfig()
	return l.update(l.Current(), main, problems)
}

func (l *Loader) update(before *Config, main *parsed, mainProblems Problems) *Config {
	next := *before
	next.Problems = nil
	offered := fileSet{}
	offer := func(path string, file *parsed, problems Problems) {
		// A policy file is refused even at start, or a restart would put an accidental emptying into force.
		old := next.files[path]
		if problems == nil && file.document.Empty && (path != l.sources.Path || old != nil && !old.document.Empty) {
			problems = Problems{{File: path, Message: "is empty, as a failed save leaves it; write {} if that is meant"}}
		}
		if next.Problems = append(next.Problems, problems...); problems == nil {
			offered[path] = file
		}
	}
	offer(l.sources.Path, main, mainProblems)

	paths, dirProblems := policyFiles(next.PolicyDir)
	next.Problems = append(next.Problems, dirProblems...)
	kept := fileSet{}
	for path, file := range next.files {
		if path == l.sources.Path || dirProblems != nil || slices.Contains(paths, path) {
			kept[path] = file
		}
	}
	for _, path := range paths {
		if !sameFile(path, l.sources.Path) {
			file, problems := parsePolicy(path)
			if problems == nil {
				problems = file.locate(unknownRegions(file.File.File, next.Region, next.Regions))
			}
			offer(path, file, problems)
		}
	}

	var refused Problems
	next.files, refused = admit(kept, offered)
	next.Problems = append(next.Problems, refused...)
	next.keepMoving(before)
	next.Policy, _ = policy.Combine(append(next.files.policies(), next.moving.file())...) // conflicts have been left out
	main = next.files[l.sources.Path]
	next.Access, next.Views = main.Access, main.Views
	next.Namespaces = main.Namespaces
	next.Problems = append(next.Problems, needingRestart(next.Settings, main)...)
	next.Problems = append(next.Problems, regionsNeedingRestart(next.Regions, main)...)
	l.current.Store(&next)
	return &next
}

// sameFile lets the config file live in the policy directory.
func sameFile(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}

func (f fileSet) sorted() []File {
	var files []File
	for _, path := range slices.Sorted(maps.Keys(f)) {
		files = append(files, f[path].File)
	}
	return files
}

func (f fileSet) policies() []policy.File {
	var policies []policy.File
	for _, path := range slices.Sorted(maps.Keys(f)) {
		policies = append(policies, f[path].File.File)
	}
	return policies
}

// Paths lists the files in force.
func (c *Config) Paths() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.files)), func(path string) bool { return path == "" })
}
