package config

import (
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/rollcall-mesh/rollcall/internal/config/strict"
)

var settingFields = strict.Fields(reflect.TypeFor[Settings]())

// Sources are the places that configuration comes from. Flags beat variables, which beat the file.
type Sources struct {
	// Path is the config file, if any.
	Path  string
	flags map[string]*settingFlag
}

// PolicyDirSources names a policy directory as --policy-dir would.
func PolicyDirSources(dir string) Sources {
	return Sources{flags: map[string]*settingFlag{"policy-dir": {value: reflect.ValueOf(dir), set: true}}}
}

// AddConfigFlag defines --config.
func (s *Sources) AddConfigFlag(flags *pflag.FlagSet) {
	flags.StringVar(&s.Path, "config", os.Getenv(variableName("config")), "YAML `file` with settings, credentials and policy")
}

// AddSettingFlags defines a flag for each of the named settings, or for all if none is named.
func (s *Sources) AddSettingFlags(flags *pflag.FlagSet, only ...string) {
	s.flags = map[string]*settingFlag{}
	defaults := reflect.ValueOf(new(Defaults())).Elem()
	for _, field := range settingFields {
		if len(only) > 0 && !slices.Contains(only, field.Key) {
			continue
		}
		s.flags[field.Key] = &settingFlag{field: field, value: defaults.FieldByIndex(field.Index)}
		flag := flags.VarPF(s.flags[field.Key], field.Key, "", field.Help())
		if field.Type.Kind() == reflect.Bool {
			flag.NoOptDefVal = "true"
		}
	}
}

const variablePrefix = "ROLLCALL_"

func variableName(key string) string {
	return variablePrefix + strings.ToUpper(strings.ReplaceAll(key, "-", "_"))
}

// MisspeltVariables describes the variables that set nothing but are near the name of one that does. Others are
// left alone, since Kubernetes and the other commands have ROLLCALL_* variables of their own.
func MisspeltVariables() []string {
	var known, found []string
	for _, key := range append(strict.Keys(settingFields), "config") {
		known = append(known, strings.TrimPrefix(variableName(key), variablePrefix))
	}
	for _, entry := range os.Environ() {
		variable, _, _ := strings.Cut(entry, "=")
		if name, ours := strings.CutPrefix(variable, variablePrefix); ours && !slices.Contains(known, name) {
			if suggestion := strict.Suggestion(name, known); suggestion != "" {
				found = append(found, variable+" is not a setting"+suggestion)
			}
		}
	}
	return found
}

// override applies variables and flags, and returns the flag or variable that gave each setting that they changed.
func (s *Sources) override(settings *Settings) (map[string]string, []strict.Problem) {
	origins := map[string]string{}
	var problems []strict.Problem
	for _, field := range settingFields {
		value, variable := reflect.ValueOf(settings).Elem().FieldByIndex(field.Index), variableName(field.Key)
		if flag := s.flags[field.Key]; flag != nil && flag.set {
			origins[field.Key] = "--" + field.Key
			value.Set(flag.value)
		} else if text := os.Getenv(variable); text != "" {
			origins[field.Key] = variable
			if err := (&settingFlag{field: field, value: value}).Set(text); err != nil {
				problems = append(problems, strict.Problem{File: variable, Message: err.Error()})
			}
		}
	}
	return origins, problems
}

// settingFlag parses one setting from text. A list takes commas, as Eureka's defaultZone does, or repeats.
type settingFlag struct {
	field strict.Field
	value reflect.Value
	set   bool
}

func (f *settingFlag) Set(text string) error {
	first := !f.set
	f.set = true
	if f.value.Kind() != reflect.Slice {
		return strict.SetScalar(f.value, text, f.field.Enum())
	}
	if first {
		f.value.SetZero()
	}
	for part := range strings.SplitSeq(text, ",") {
		item := reflect.New(f.value.Type().Elem()).Elem()
		if err := strict.SetScalar(item, strings.TrimSpace(part), f.field.Enum()); err != nil {
			return err
		}
		f.value.Set(reflect.Append(f.value, item))
	}
	return nil
}

func (f *settingFlag) String() string {
	if f.value.IsZero() {
		return ""
	}
	return fmt.Sprint(f.value.Interface())
}

func (f *settingFlag) Type() string {
	switch {
	case len(f.field.Enum()) > 0:
		return strings.Join(f.field.Enum(), "|")
	case f.field.Type == reflect.TypeFor[time.Duration]():
		return "duration"
	case f.field.Tag.Get("path") != "":
		return "path"
	case f.value.Kind() == reflect.Slice:
		return "list"
	case f.value.CanFloat():
		return "number"
	default:
		return f.value.Kind().String()
	}
}
