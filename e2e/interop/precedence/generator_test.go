//go:build interop

package precedence

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// application is a set of config files and the profiles that it is started with.
type application struct {
	files    []file
	profiles []string
	// keys has one key for each document and each pair of documents, so their values show which apply and in what order.
	keys []string
}

type file struct {
	name string
	// documents hold the keys that choose profiles. first is the number of the first document, counting from 1.
	documents [][][2]string
	first     int
}

var (
	profileNames = []string{"a", "b", "c", "d"}
	conditions   = []string{"a", "b", "c", "d", "default", "a,b", "c,a", "!a", "!b", "a,!b", "!a,!c", "a & b", "a | c", "b & !d"}
)

type generator struct {
	*rand.Rand
	// legacy keeps to what Spring Boot understood before 2.4. Otherwise it keeps to what Boot allows since.
	legacy bool
}

func (g generator) oneIn(n int) bool { return g.IntN(n) == 0 }

func (g generator) someProfiles() []string {
	var profiles []string
	for _, i := range g.Perm(len(profileNames))[:1+g.IntN(2)] {
		profiles = append(profiles, profileNames[i])
	}
	return profiles
}

func (g generator) application() application {
	var app application
	if g.oneIn(2) {
		app.profiles = g.someProfiles()
	}
	bases := []string{"application", "bootstrap"}[:1+g.IntN(2)]
	documents := 0
	for _, base := range bases {
		for _, profile := range []string{"", "-default", "-a", "-b", "-c"} {
			for _, extension := range []string{".yml", ".yaml", ".properties"} {
				if usual := profile == "" && extension == ".yml"; usual && g.oneIn(8) && documents > 0 || !usual && !g.oneIn(6) {
					continue
				}
				f := file{name: base + profile + extension, first: documents + 1}
				if g.oneIn(4) {
					f.name = "config/" + f.name
				}
				count := 1
				if g.oneIn(2) {
					count += g.IntN(3)
				}
				if g.legacy && extension == ".properties" {
					count = 1
				}
				for i := range count {
					f.documents = append(f.documents, g.document(profile != "", i == 0))
				}
				documents += count
				app.files = append(app.files, f)
			}
		}
	}
	g.Shuffle(len(app.files), func(i, j int) { app.files[i], app.files[j] = app.files[j], app.files[i] })
	for i := 1; i <= documents; i++ {
		for j := i; j <= documents; j++ {
			app.keys = append(app.keys, fmt.Sprintf("s-%d-%d.ribbon.ReadTimeout", i, j))
		}
	}
	return app
}

func (g generator) document(inProfileFile, first bool) [][2]string {
	var keys [][2]string
	add := func(key string, values ...string) { keys = append(keys, [2]string{key, strings.Join(values, ",")}) }
	conditional := first && g.oneIn(10) || !first && !g.oneIn(4)
	if condition := conditions[g.IntN(len(conditions))]; conditional && g.legacy {
		add("spring.profiles", condition)
	} else if conditional {
		add("spring.config.activate.on-profile", condition)
	}
	general := !conditional && !inProfileFile
	if general && g.oneIn(3) || !general && g.legacy && g.oneIn(20) {
		add("spring.profiles.active", g.someProfiles()...)
	}
	if (general || g.legacy) && g.oneIn(7) {
		add("spring.profiles.include", g.someProfiles()...)
	}
	if general && g.oneIn(12) {
		add("spring.profiles.default", g.someProfiles()...)
	}
	if general && !g.legacy && g.oneIn(5) {
		add("spring.profiles.group."+profileNames[g.IntN(len(profileNames))], g.someProfiles()...)
	}
	return keys
}

// text writes a file. Each of the keys that belongs to a document has that document's number as its value.
func (f file) text(keys []string) string {
	line, separator := "%s: %q\n", "---\n"
	if strings.HasSuffix(f.name, ".properties") {
		line, separator = "%s=%s\n", "#---\n"
	}
	var documents []string
	for i, pairs := range f.documents {
		number := fmt.Sprint(f.first + i)
		pairs = slices.Clone(pairs)
		for _, key := range keys {
			if strings.Contains(key, "-"+number+"-") || strings.Contains(key, "-"+number+".") {
				pairs = append(pairs, [2]string{key, number})
			}
		}
		var text strings.Builder
		for _, pair := range pairs {
			fmt.Fprintf(&text, line, pair[0], pair[1])
		}
		documents = append(documents, text.String())
	}
	return strings.Join(documents, separator)
}

func (a application) String() string {
	lines := []string{fmt.Sprint("started with profiles ", a.profiles)}
	for _, f := range slices.SortedFunc(slices.Values(a.files), func(a, b file) int { return a.first - b.first }) {
		for i, document := range f.documents {
			lines = append(lines, fmt.Sprint(f.first+i, ": ", f.name, " ", document))
		}
	}
	return strings.Join(lines, "\n")
}
