package config

import (
	"context"
	"reflect"
	"slices"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/internal/watch"
)

// Watch follows the files until ctx is done. It calls apply whenever what is in force has changed.
func (l *Loader) Watch(ctx context.Context, log *zap.Logger, apply func(*Config)) {
	paths := slices.DeleteFunc([]string{l.sources.Path, l.Current().PolicyDir}, func(path string) bool { return path == "" })
	if len(paths) == 0 {
		return
	}
	list := func() []string {
		files, _ := policyFiles(l.Current().PolicyDir) // a reload reports what cannot be read
		return slices.Concat(paths, files)
	}
	watch.Paths(ctx, log, list, func() {
		before := l.Current()
		after := l.reload()
		for _, problem := range after.Problems {
			if !slices.Contains(before.Problems, problem) {
				log.Error("configuration not applied", zap.String("file", problem.File), zap.Int("line", problem.Line),
					zap.String("field", problem.Field), zap.String("problem", problem.Message))
			}
		}
		if !reflect.DeepEqual(before.files, after.files) {
			apply(after)
		} else if len(after.Problems) >= len(before.Problems) {
			return
		}
		log.Info("configuration reloaded", zap.Int("problems", len(after.Problems)))
	})
}

func needingRestart(running Settings, file *parsed) Problems {
	var problems Problems
	for _, field := range settingFields {
		was, is := reflect.ValueOf(running).FieldByIndex(field.Index), reflect.ValueOf(file.Settings).FieldByIndex(field.Index)
		if !reflect.DeepEqual(was.Interface(), is.Interface()) {
			problems = append(problems, file.document.Problem("has changed, and takes effect only after a restart", field.Key))
		}
	}
	return problems
}
