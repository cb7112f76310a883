package harness

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
)

var root = sync.OnceValues(func() (string, error) {
	out, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}").Output()
	if err != nil {
		return "", fmt.Errorf("find the module's folder: %w", err)
	}
	return string(bytes.TrimSpace(out)), nil
})

var binary = sync.OnceValues(func() (string, error) {
	if path := os.Getenv("E2E_BINARY"); path != "" {
		return filepath.Abs(path)
	}
	dir, err := Root()
	if err != nil {
		return "", err
	}
	// Checkouts may share one .cache folder, and must not test each other's binary.
	path := filepath.Join(dir, ".cache", "e2e", filepath.Base(dir), "cmrelay")
	return path, build(dir, path)
})

// build compiles the cmrelay whose source is in dir.
func build(dir, path string, env ...string) error {
	cmd := exec.Command("go", "build", "-buildvcs=false", "-o", path, "./cmd/cmrelay")
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), env...)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("build cmrelay: %w\n%s", err, out)
	}
	return nil
}

// Root is the repository's folder.
func Root() (string, error) { return root() }

// Binary builds cmrelay, once, and returns its path. E2E_BINARY names one to use instead.
func Binary() (string, error) { return binary() }

// kafkaVersion is the release of Apache Kafka to run, or empty for the one in e2e/kafka/pom.xml.
func kafkaVersion() string { return os.Getenv("E2E_KAFKA_VERSION") }

// Classpath lists the jars of Apache Kafka and its tools. Maven fetches them the first time.
func Classpath(ctx context.Context) (string, error) {
	dir, err := Root()
	if err != nil {
		return "", err
	}
	pom := filepath.Join(dir, "e2e", "kafka", "pom.xml")
	text, err := os.ReadFile(pom)
	if err != nil {
		return "", err
	}
	cached := filepath.Join(dir, ".cache", "kafka", fmt.Sprintf("classpath-%.6x", sha256.Sum256(append(text, kafkaVersion()...))))
	if classpath, err := os.ReadFile(cached); err == nil {
		first, _, _ := strings.Cut(string(classpath), string(os.PathListSeparator))
		if _, err := os.Stat(first); err == nil {
			return string(classpath), nil
		}
	}
	maven := exec.CommandContext(ctx, "mvn", "-B", "-q", "-f", pom, "dependency:build-classpath", "-Dmdep.outputFile="+cached)
	if version := kafkaVersion(); version != "" {
		maven.Args = append(maven.Args, "-Dkafka.version="+version)
	}
	if out, err := maven.CombinedOutput(); err != nil {
		return "", fmt.Errorf("fetch Apache Kafka (this needs Maven and Java 17): %w\n%s", err, out)
	}
	classpath, err := os.ReadFile(cached)
	return string(classpath), err
}

// Java makes a java command with Kafka on its classpath, which logs warnings and errors.
func Java(ctx context.Context, args ...string) (*exec.Cmd, error) {
	classpath, err := Classpath(ctx)
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, "java", append([]string{"-Dlog4j2.level=WARN"}, args...)...)
	cmd.Env = append(os.Environ(), "CLASSPATH="+classpath)
	return cmd, nil
}

// ConsoleProducer gives the class of Kafka's console producer, and the flags that set these properties of its reader.
func ConsoleProducer(properties ...string) []string {
	args := []string{"org.apache.kafka.tools.ConsoleProducer"}
	if strings.HasPrefix(kafkaVersion(), "3.") {
		args = []string{"kafka.tools.ConsoleProducer"}
	}
	for _, property := range properties {
		args = append(args, "--property", property) // every version knows this name, unlike --reader-property
	}
	return args
}

// QuickJVM gives the flags that trade a JVM's top speed for a short start.
func QuickJVM() []string {
	return []string{"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xms256m"}
}
