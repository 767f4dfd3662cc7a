package devpg

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	postgres "github.com/fergusstrange/embedded-postgres/v2"
)

// nobody runs the server when the caller is root, which PostgreSQL refuses.
var nobody = postgres.User{UID: 65534, GID: 65534}

// programs are those that embedded-postgres needs from an installation.
var programs = []string{"postgres", "initdb", "pg_ctl", "psql", "createdb"}

func isRoot() bool { return os.Geteuid() == 0 }

// makeWorkDir creates the directory that holds all of a server's files.
func makeWorkDir() (string, error) {
	parent := os.TempDir()
	if isRoot() && !openToAll(parent) {
		parent = "/tmp"
	}
	dir, err := os.MkdirTemp(parent, "steptable-pg-")
	if err == nil && isRoot() {
		err = os.Chmod(dir, 0o755)
	}
	return dir, err
}

// configure describes a server that keeps its files in dir.
func configure(ctx context.Context, dir string) (postgres.Config, error) {
	config := postgres.DefaultConfig().Port(0).Password(rand.Text()).
		Storage(postgres.Storage{WorkDir: dir, DataDir: filepath.Join(dir, "data")})
	if isRoot() {
		config = config.RunAs(nobody)
	}
	supervisor, err := buildSupervisor(ctx)
	if err != nil {
		return config, err
	}
	config = config.Supervisor(supervisor)

	binDir, version := findInstallation(ctx)
	if binDir == "" {
		return config, nil // the library downloads its own
	}
	prefix := filepath.Dir(binDir)
	if isRoot() && openToAll(binDir) {
		prefix = filepath.Join(dir, "shims")
		if err := writeShims(prefix, binDir); err != nil {
			return config, err
		}
	}
	return config.Version(version).Provider(postgres.LocalProvider(prefix)), nil
}

// buildSupervisor returns the program that stops the server if this process
// dies. It is a tool in go.mod, so that it need not be downloaded as a binary.
func buildSupervisor(ctx context.Context) (string, error) {
	cmd := exec.CommandContext(ctx, "go", "tool", "-n", "embedded-postgres")
	var stderr strings.Builder
	cmd.Stderr = &stderr
	path, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s, which must run in a checkout of steptable: %w: %s", cmd, err, stderr.String())
	}
	return strings.TrimSpace(string(path)), nil
}

var versionPattern = regexp.MustCompile(`\(PostgreSQL\) (\d+\.\d+)`)

// findInstallation returns the first complete installation, or "" if there is
// none. Debian keeps the server's programs off PATH.
func findInstallation(ctx context.Context) (binDir string, version postgres.PostgresVersion) {
	var candidates []string
	if initdb, err := exec.LookPath("initdb"); err == nil {
		if initdb, err = filepath.EvalSymlinks(initdb); err == nil {
			candidates = append(candidates, filepath.Dir(initdb))
		}
	}
	if out, err := exec.CommandContext(ctx, "pg_config", "--bindir").Output(); err == nil {
		candidates = append(candidates, strings.TrimSpace(string(out)))
	}
	debian, _ := filepath.Glob("/usr/lib/postgresql/[1-9][0-9]/bin")
	slices.Reverse(debian)

	for _, dir := range append(candidates, debian...) {
		missing := func(program string) bool {
			_, err := exec.LookPath(filepath.Join(dir, program))
			return err != nil
		}
		if slices.ContainsFunc(programs, missing) {
			continue
		}
		out, _ := exec.CommandContext(ctx, filepath.Join(dir, "postgres"), "--version").Output()
		if match := versionPattern.FindSubmatch(out); match != nil {
			return dir, postgres.PostgresVersion(match[1])
		}
	}
	return "", ""
}

// writeShims makes a tiny installation of scripts that run the programs in
// binDir. Under root the library copies the whole prefix, which may be /usr.
func writeShims(prefix, binDir string) error {
	if err := os.MkdirAll(filepath.Join(prefix, "bin"), 0o755); err != nil {
		return err
	}
	for _, program := range programs {
		quoted := strings.ReplaceAll(filepath.Join(binDir, program), "'", `'\''`)
		script := "#!/bin/sh\nexec '" + quoted + "' \"$@\"\n"
		if err := os.WriteFile(filepath.Join(prefix, "bin", program), []byte(script), 0o755); err != nil {
			return err
		}
	}
	return nil
}

// openToAll reports whether any user may enter dir.
func openToAll(dir string) bool {
	info, err := os.Stat(dir)
	if err != nil || info.Mode()&0o001 == 0 {
		return false
	}
	parent := filepath.Dir(dir)
	return parent == dir || openToAll(parent)
}
