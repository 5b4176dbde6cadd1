package config

import (
	"reflect"
	"slices"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/internal/config/strict"
)

// Files lists the paths whose change calls for a Reload.
func (l *Loader) Files() []string {
	dir := l.Current().PolicyDir
	files, _ := policyFiles(dir) // a reload reports what cannot be read
	return slices.DeleteFunc(append(files, l.sources.Path, dir), func(path string) bool { return path == "" })
}

// Reload reads the files again and logs their new problems. It reports whether what is in force has changed.
func (l *Loader) Reload(log *zap.Logger) (changed bool) {
	before := l.Current()
	after := l.reload()
	slices.DeleteFunc(slices.Clone(after.Problems), func(p strict.Problem) bool { return slices.Contains(before.Problems, p) }).Log(log)
	changed = !reflect.DeepEqual(before.files, after.files) || !reflect.DeepEqual(before.moving, after.moving)
	if changed || len(after.Problems) < len(before.Problems) {
		log.Info("configuration reloaded", zap.Int("problems", len(after.Problems)))
	}
	return changed
}

// Log writes a line for each problem.
func (p Problems) Log(log *zap.Logger) {
	for _, problem := range p {
		log.Error("configuration not applied", zap.String("file", problem.File), zap.Int("line", problem.Line),
			zap.String("field", problem.Field), zap.String("problem", problem.Message))
	}
}

const needsRestart = "has changed, and takes effect only after a restart"

func needingRestart(running Settings, file *parsed) Problems {
	var problems Problems
	for _, field := range settingFields {
		was, is := reflect.ValueOf(running).FieldByIndex(field.Index), reflect.ValueOf(file.Settings).FieldByIndex(field.Index)
		if !reflect.DeepEqual(was.Interface(), is.Interface()) {
			problems = append(problems, file.document.Problem(needsRestart, field.Key))
		}
	}
	return problems
}
