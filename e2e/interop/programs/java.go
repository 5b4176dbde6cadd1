//go:build interop

package programs

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// jvmFlags trade peak speed for a cheap start, since tests start many JVMs.
var jvmFlags = []string{
	"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData",
	"-Xms128m", "-Xmn64m", "-Xmx512m", "-XX:MetaspaceSize=128m",
	"-Dspring.backgroundpreinitializer.ignore=true",
}

// JavaProject is a Java program. Maven only fetches its libraries: it is compiled
// by javac and runs from a plain class path, which starts sooner than a fat jar.
type JavaProject struct {
	Name      string
	POM       string   // pins the libraries
	MavenArgs []string // such as -Pprofile and -Dproperty=value
	Sources   []string // folders of .java files
	Main      string   // the class to run
	Version   string   // of the language and the class files; "17" by default

	// Training, if set, returns the java arguments of a run that starts up and
	// exits. The classes that it loads are archived for later runs to map.
	Training func() []string
}

// Java is a built JavaProject.
type Java struct {
	name, main, dir string
}

// BuildJava builds a project, with every compiler warning as an error.
func BuildJava(t harness.T, project JavaProject) Java {
	t.Helper()
	settings := []any{project.MavenArgs, project.Version, project.Training != nil, jvmFlags}
	name := project.Name + "-" + fingerprint(t, settings, append([]string{project.POM}, project.Sources...)...)
	return Java{name: project.Name, main: project.Main, dir: harness.Install(t, name, project.build)}
}

func (p JavaProject) build(dir string) error {
	// Copies keep the archive valid whatever later happens to Maven's own cache.
	fetch := []string{
		"--batch-mode", "--quiet", "--file", p.POM, "-DincludeScope=runtime", "-DoutputDirectory=" + filepath.Join(dir, "lib"),
		"org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies",
	}
	options := "MAVEN_OPTS=-XX:TieredStopAtLevel=1 " + os.Getenv("MAVEN_OPTS")
	if err := harness.Exec(dir, "env", slices.Concat([]string{options, "mvn"}, p.MavenArgs, fetch)...); err != nil {
		return err
	}
	libraries, err := filepath.Glob(filepath.Join(dir, "lib", "*.jar"))
	if err != nil {
		return err
	}
	// A wildcard would leave the order to the file system.
	classPath := strings.Join(append([]string{filepath.Join(dir, "main.jar")}, libraries...), string(os.PathListSeparator))
	if err := os.WriteFile(filepath.Join(dir, "classpath"), []byte(`-cp "`+classPath+`"`), 0o644); err != nil {
		return err
	}

	// Warnings about the path and class files are about the libraries, not our source.
	compile := []string{
		"-J-XX:TieredStopAtLevel=1", "@classpath", "--release", cmp.Or(p.Version, "17"), "-parameters", "-proc:none", "-d", "classes",
		"-Xlint:all,-path,-classfile", "-Werror",
	}
	for _, folder := range p.Sources {
		files, err := filepath.Glob(filepath.Join(folder, "*.java"))
		if err != nil {
			return err
		}
		compile = append(compile, files...)
	}
	if err := harness.Exec(dir, "javac", compile...); err != nil {
		return err
	}
	if err := harness.Exec(dir, "jar", "--create", "--file", "main.jar", "-C", "classes", "."); err != nil || p.Training == nil {
		return err
	}
	return harness.Exec(dir, "java", slices.Concat(jvmFlags, []string{"-XX:ArchiveClassesAtExit=classes.jsa", "-Xlog:cds=off", "@classpath"}, p.Training())...)
}

// Command returns a command that runs the program with args.
func (j Java) Command(args ...string) harness.Command {
	// The JVM does without the archive if there is none.
	archive := "-XX:SharedArchiveFile=" + filepath.Join(j.dir, "classes.jsa")
	return harness.Command{
		Name: j.name,
		Path: "java",
		Args: slices.Concat(jvmFlags, []string{archive, "@" + filepath.Join(j.dir, "classpath"), j.main}, args),
	}
}
