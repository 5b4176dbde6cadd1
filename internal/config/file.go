package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"

	"github.com/rollcall-mesh/rollcall/internal/auth/access"
	"github.com/rollcall-mesh/rollcall/internal/config/strict"
	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

// MaxFileSize is over ten times a policy for each of 2,000 services.
const MaxFileSize = 16 << 20

// File is what a config file may hold. A file in the policy directory holds only the policy.
type File struct {
	Settings    `yaml:",inline"`
	Access      access.Config `yaml:"access" help:"Who may do what."`
	Namespaces  Namespaces    `yaml:"namespaces" help:"With --kubernetes, the names that each namespace may serve and the services published in it. The default lets Rollcall's own namespace serve any name."`
	Views       Views         `yaml:"views" help:"Eureka views, which move groups of callers onto their sidecars."`
	Regions     Regions       `yaml:"regions" help:"Other regions, by name. Each is a Rollcall or Java Eureka cluster that is followed read-only."`
	policy.File `yaml:",inline"`
}

// Problems is an error that lists every mistake found.
type Problems []strict.Problem

func (p Problems) Error() string {
	lines := make([]string, len(p))
	for i, problem := range p {
		lines[i] = problem.Error()
	}
	return strings.Join(lines, "\n")
}

// parsed is a file that is valid on its own.
type parsed struct {
	File
	document *strict.Document
}

func (p *parsed) locate(problems []policy.Problem) Problems {
	var located Problems
	for _, problem := range problems {
		located = append(located, p.document.Problem(problem.Message, problem.Path...))
	}
	return located
}

func parsePolicy(path string) (*parsed, Problems) {
	data, err := readLimited(path)
	if err != nil {
		return nil, unreadable(path, err)
	}
	return decodePolicy(path, data)
}

func decodePolicy(path string, data []byte) (*parsed, Problems) {
	var p parsed
	var problems Problems
	if p.document, problems = strict.Decode(path, data, &p.File.File); problems != nil {
		return nil, problems
	}
	return &p, p.locate(p.Validate())
}

// parseConfig reads the config file, if there is one, and lets variables and flags override it.
func (s *Sources) parseConfig() (*parsed, Problems) {
	p := parsed{File: File{Settings: Defaults()}}
	var problems Problems
	if s.Path == "" {
		p.document, _ = strict.Decode("settings", nil, &p.File)
	} else if p.document, problems = decodeFile(s.Path, &p.File); problems != nil {
		return nil, problems
	}
	origins, problems := s.override(&p.Settings)
	report := func(message string, path ...string) {
		if origin := origins[path[0]]; origin != "" {
			problems = append(problems, strict.Problem{File: origin, Message: message})
		} else {
			problems = append(problems, p.document.Problem(message, path...))
		}
	}
	s.resolvePaths(&p.File, origins, report)
	p.validate(report)
	under := func(section string) func(string, ...string) {
		return func(message string, path ...string) {
			problems = append(problems, p.document.Problem(message, append([]string{section}, path...)...))
		}
	}
	p.Access.Validate(under("access"))
	p.Views.Validate(under("views"))
	p.Namespaces.Validate(under("namespaces"))
	p.Regions.Validate(under("regions"))
	problems = append(problems, p.locate(unknownRegions(p.File.File, p.Region, p.Regions))...)
	return &p, append(problems, p.locate(append(p.Validate(), sharedPorts(p.File)...))...)
}

// resolvePaths puts the file's relative paths beside it. It expands ~/, which no shell does in a file or after "--flag=".
func (s *Sources) resolvePaths(file *File, origins map[string]string, report func(message string, path ...string)) {
	resolve := func(path *string, field ...string) {
		if first, rest, _ := strings.Cut(*path, "/"); first == "~" {
			home, err := os.UserHomeDir()
			if err != nil {
				report("starts with ~, but "+err.Error(), field...)
			}
			*path = filepath.Join(home, rest)
		} else if *path != "" && origins[field[0]] == "" && !filepath.IsAbs(*path) {
			*path = filepath.Join(filepath.Dir(s.Path), *path)
		}
	}
	for _, field := range settingFields {
		if field.Tag.Get("path") != "" {
			resolve(reflect.ValueOf(&file.Settings).Elem().FieldByIndex(field.Index).Addr().Interface().(*string), field.Key)
		}
	}
	file.Regions.resolvePaths(resolve)
}

func decodeFile(path string, into any) (*strict.Document, Problems) {
	data, err := readLimited(path)
	if err != nil {
		return nil, unreadable(path, err)
	}
	return strict.Decode(path, data, into)
}

func readLimited(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, MaxFileSize+1))
	if len(data) > MaxFileSize {
		return nil, fmt.Errorf("it is over %d MiB", MaxFileSize>>20)
	}
	return data, err
}

func unreadable(path string, err error) Problems {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return Problems{{File: path, Message: "cannot be read: " + err.Error()}}
}

// policyFiles lists a directory's YAML files. Hidden ones are editors' and Kubernetes' own.
func policyFiles(dir string) ([]string, Problems) {
	if dir == "" {
		return nil, nil
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, unreadable(dir, err)
	}
	var paths []string
	for _, entry := range entries {
		extension := strings.ToLower(filepath.Ext(entry.Name()))
		if (extension == ".yaml" || extension == ".yml") && !strings.HasPrefix(entry.Name(), ".") {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return paths, nil
}

// Schema describes the config file, and so policy files too, for editors.
func Schema() map[string]any {
	schema := strict.Schema(reflect.TypeFor[File]())
	schema["title"] = "Rollcall configuration"
	return schema
}
