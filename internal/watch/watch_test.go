package watch_test

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/internal/watch"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestEachWayOfSavingIsNoticed(t *testing.T) {
	write := func(t *testing.T, path, text string) {
		must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		must(t, os.WriteFile(path, []byte(text), 0o600))
	}
	saves := map[string]func(t *testing.T, dir, text string){
		"in place": func(t *testing.T, dir, text string) { write(t, dir+"/a.yaml", text) },
		"atomic rename": func(t *testing.T, dir, text string) {
			write(t, dir+"/tmp", text)
			must(t, os.Rename(dir+"/tmp", dir+"/a.yaml"))
		},
		"directory replaced": func(t *testing.T, dir, text string) {
			must(t, os.RemoveAll(dir))
			write(t, dir+"/a.yaml", text)
		},
		"ConfigMap swap": func(t *testing.T, dir, text string) {
			write(t, dir+"/.."+text+"/a.yaml", text)
			must(t, os.Symlink(".."+text, dir+"/..next"))
			must(t, os.Rename(dir+"/..next", dir+"/..data"))
			if text == "one" {
				must(t, os.Symlink("..data/a.yaml", dir+"/a.yaml"))
			}
		},
	}
	for name, save := range saves {
		for _, watched := range []string{"a.yaml", ""} {
			t.Run(name+" "+watched, func(t *testing.T) {
				t.Parallel()
				dir := filepath.Join(t.TempDir(), "config")
				save(t, dir, "one")
				ctx, cancel := context.WithCancel(t.Context())
				read := make(chan string, 100)
				go func() {
					defer close(read)
					list := func() []string { return []string{filepath.Join(dir, watched), dir + "/a.yaml"} }
					watch.Paths(ctx, zap.NewNop(), list, func() {
						text, _ := os.ReadFile(dir + "/a.yaml")
						read <- string(text)
					})
				}()
				defer time.AfterFunc(time.Minute, cancel).Stop()
				await := func(want string) {
					for got := range read {
						if got == want {
							return
						}
					}
					t.Fatalf("never reloaded %q", want)
				}
				await("one")
				for _, text := range []string{"two", "six"} {
					save(t, dir, text)
					await(text)
				}
			})
		}
	}
}
