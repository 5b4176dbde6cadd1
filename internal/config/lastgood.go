package config

import (
	"errors"
	"path/filepath"

	"github.com/rollcall-mesh/rollcall/internal/config/strict"
	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

// LastGoodFormat goes up with any change that an older release would misread.
const LastGoodFormat = 1

// LastGood is the policy in force, for a later start to fall back on. It holds no settings and no credentials,
// but a filter's configuration may include a secret.
// Its JSON is stored, so a tag may not change.
type LastGood struct {
	Format int `json:"format"`
	// Files holds the policy directory's files by name, and Rest all other policy, as the text of policy files.
	Files map[string]string `json:"files"`
	Rest  string            `json:"rest"`
}

// LastGood returns the policy in force.
func (l *Loader) LastGood() LastGood {
	c := l.Current()
	saved := LastGood{Format: LastGoodFormat, Files: map[string]string{}}
	for path, file := range c.files {
		if path != l.sources.Path {
			saved.Files[filepath.Base(path)] = policyText(file.File.File)
		}
	}
	saved.Rest = policyText(entriesOf(c.files[l.sources.Path].File.File, c.moving.file()).file())
	return saved
}

func policyText(file policy.File) string { return string(strict.Encode(file)) }

// Recall puts the loader in the state that a server would be in had it run with the saved policy until now.
func (l *Loader) Recall(saved LastGood) error {
	before := *l.Current()
	main := before.files[l.sources.Path]
	before.files = fileSet{l.sources.Path: main}
	// The config file has no earlier version to fall back on, so what it claims now is taken from the saved files.
	claimed := entriesOf(main.File.File)
	for name, text := range saved.Files {
		file, problems := decodePolicy(name, []byte(text))
		if problems != nil {
			return problems
		}
		file.File.File = entriesOf(file.File.File).without(claimed).file()
		if path := filepath.Join(before.PolicyDir, name); path != l.sources.Path {
			before.files[path] = file
		}
	}
	rest, problems := decodePolicy("the rest", []byte(saved.Rest))
	if problems != nil {
		return problems
	}
	if found := conflicts(before.files.sorted()...); found != nil {
		return errors.New(found[0].String())
	}
	before.moving = entriesOf(rest.File.File)
	l.update(&before, main, nil)
	return nil
}
