package spring

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

// load takes names and contents in turn.
func load(options Options, namesAndTexts ...string) (*Environment, error) {
	var files []File
	for pair := range slices.Chunk(namesAndTexts, 2) {
		files = append(files, File{pair[0], strings.NewReader(pair[1])})
	}
	return Load(files, options)
}

func expectValue(t *testing.T, want string, options Options, namesAndTexts ...string) {
	t.Helper()
	env, err := load(options, namesAndTexts...)
	if err != nil {
		t.Fatalf("%q: %v", namesAndTexts, err)
	}
	if got, err := env.Resolve("${a.the-key}"); got.Text != want || err != nil {
		t.Errorf("%q with %v: got %q, %v; want %q", namesAndTexts, options, got.Text, err, want)
	}
}

func TestEveryWayOfWritingAKeyGivesItsValue(t *testing.T) {
	for _, file := range [][2]string{
		{"a.yml", "a:\n  the-key: 8,b\n"},
		{"a.yml", "a\u00a0:\n  the-key: 8,b\n"},
		{"a.yml", "a.theKey: '8,b'\n"},
		{"a.yml", "A: {THE_KEY: [010, b]}\n"},
		{"a.yml", "a:\n  the-key:\n  - 8\n  - b\nversion: @project.version@\n"},
		{"a.yml", "x: &x {the-key: '8,b'}\ny: &y {the-key: other}\na: {<<: [*x, *y]}\n"},
		{"a.yml", "x: &x {the-key: other}\na:\n  the-key: 8,b\n  <<: *x\n"},
		{"a.yml", "---\na.the-key: [x, y, z]\n---\n---\na.the-key: [8, b]\n"},
		{"a.properties", "# \xb6\xcb\xbf\xda\\\na.the-key = 8,b"},
		{"a.PROPERTIES", "  a.theKey:8,\\\n    \\u0062\n"},
		{"a.properties", "a.the-key[0]=8\na.the-key[1] b\n"},
	} {
		utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(file[1])
		for _, text := range []string{file[1], "\ufeff" + file[1], strings.ReplaceAll(file[1], "\n", "\r\n"), utf16} {
			expectValue(t, "8,b", Options{}, file[0], text)
		}
	}
}

func TestProfilesChooseDocumentsAndFiles(t *testing.T) {
	const (
		oldStyle = "spring.profiles: dev, prod\na.the-key: old\n---\na.the-key: base\n"
		newStyle = "a.the-key: base\n---\nspring.config.activate.on-profile: prod & !(eu | us)\na.the-key: new\n"
	)
	for _, test := range []struct {
		want, profiles string
		files          []string
	}{
		{"base", "", []string{"a.yml", oldStyle}},
		{"old", "prod", []string{"a.yml", oldStyle}},
		{"old", "", []string{"a.yml", oldStyle + "spring.profiles.active: ${P:dev}"}},
		{"base", "test", []string{"a.yml", oldStyle + "spring.profiles.active: ${P}"}},
		{"old", "", []string{"a.yml", oldStyle + "spring.profiles.include: [dev]"}},
		{"new", "live", []string{"a.yml", "spring.profiles.group.live: x,prod\n" + newStyle}},
		{"old", "prod,eu", []string{"a.yml", strings.Replace(oldStyle, "dev,", "dev, !eu,", 1)}},
		{"plain", "prod", []string{"application.yml", "a.the-key: plain", "bootstrap-prod.yml", "a.the-key: bootstrap"}},
		{"b", "", []string{"bootstrap.yml", "spring.profiles.active: b", "application.yml", "spring.profiles.active: c",
			"application-b.yml", "a.the-key: b", "application-c.yml", "a.the-key: c"}},
		{"config", "", []string{"config/application.yaml", "a.the-key: config", "application.properties", "a.the-key=plain"}},
		{"yml", "", []string{"application.yml", "a.the-key: yml", "application.yaml", "a.the-key: yaml"}},
		{"new", "prod", []string{"a.yml", newStyle}},
		{"base", "prod,us", []string{"a.yml", newStyle}},
		{"new", "p", []string{"a.properties", "a.the-key=base\n#---\nspring.config.activate.on-profile=p\na.the-key=new"}},
		{"base", "", []string{"a.properties", "a.the-key=base\n#---\nspring.config.activate.on-cloud-platform=kubernetes\na.the-key=k"}},
		{"prod", "", []string{"application-prod.yml", "a.the-key: prod", "application.yml", "a.the-key: base\nspring.profiles.active: dev"}},
		{"b", "c,b", []string{"application-b.yml", "a.the-key: b", "application-c.yml", "a.the-key: c", "application-d.yml", "a.the-key: d"}},
		{"p", "", []string{"application.properties", "a.the-key=p", "application.yml", "a.the-key: y", "bootstrap.yml", "a.the-key: b"}},
		{"later", "", []string{"b.yml", "a.the-key: earlier", "a.yml", "a.the-key: later"}},
	} {
		options := Options{Profiles: Split(test.profiles)}
		if strings.HasPrefix(test.files[1], "spring.profiles: ") {
			options.Release.legacy = Yes
		}
		expectValue(t, test.want, options, test.files...)
	}
}

func TestPlaceholders(t *testing.T) {
	options := Options{Overrides: map[string]string{"GIVEN": "set", "token": "built"}, Variables: map[string]string{"FROM_ENV": "env"}}
	for text, want := range map[string]string{
		"${NONE:http://h:1}/x":    "http://h:1/x",
		"${NONE:${GIVEN:no}}":     "set",
		"${NONE:}":                "",
		"${port}-${from.env}":     "1-env",
		"${PORT}":                 Hole,
		"${random.int:1}":         Hole,
		"${${NONE:GIVEN}} ${open": "set ${open",
		"@token@":                 "built",
	} {
		expectValue(t, want, options, "a.properties", "port=1\na.the-key="+text)
	}
}

func TestRunawayPlaceholdersAreRefused(t *testing.T) {
	text := "circle=${circle}\np0=" + strings.Repeat("x", 1000) + "\n"
	for i := range 20 {
		text += fmt.Sprintf("p%d=%s\n", i+1, strings.Repeat(fmt.Sprintf("${p%d}", i), 10))
	}
	env, err := load(Options{}, "a.properties", text)
	if err != nil {
		t.Fatal(err)
	}
	for _, test := range [][2]string{{"${circle}", "in a circle"}, {"@unset@", "the build fills in"}, {"${p20}", "past any real size"}} {
		if _, err := env.Resolve(test[0]); err == nil || !strings.Contains(err.Error(), test[1]) {
			t.Errorf("%s: got %v, want %q", test[0], err, test[1])
		}
	}
}

func TestBadFilesAreRefusedWithTheCauseAndNoValue(t *testing.T) {
	aliases := "a0: &a0 [x]\n"
	for i := range 20 {
		aliases += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 10))
	}
	var many []string
	for i := range maxProfiles + 1 {
		many = append(many, fmt.Sprint("p", i))
	}
	for want, files := range map[string][]string{
		"a.yml: not valid YAML: line 2":   {"a.yml", "a:\n\tpassword: hunter2"},
		"such as a tab":                   {"a.yml", "a:\n\tb: 1"},
		"holds no keys":                   {"a.yml", "# nothing"},
		"put it in quotes":                {"a.yml", "password: *hunter2"},
		"must end in .properties":         {"a.txt", "password=hunter2"},
		"a.properties: line 2: has no":    {"a.properties", "a=b\n=hunter2"},
		"over 250000 keys":                {"a.yml", aliases},
		"a key is over":                   {"a.yml", "a: &a {b: *a}"},
		"is over 8 MiB":                   {"a.yml", strings.Repeat("#", maxFileSize+1)},
		"is not a profile expression":     {"a.yml", "spring.profiles: a & b | c"},
		"${P} has no value":               {"a.yml", "spring.profiles.active: ${P}\n---\nspring.profiles: a"},
		"over 200 profiles":               {"a.yml", "spring.profiles.active: " + strings.Join(many, ",") + "\n---\nspring.profiles: a"},
		"the files are for several profi": {"application-a.yml", "a: 1", "application-b.yml", "a: 2"},
	} {
		_, err := load(Options{}, files...)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
