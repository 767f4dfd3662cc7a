//go:build unix

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// bouncer is a PgBouncer in transaction mode, on loopback.
type bouncer struct {
	url   string
	cmd   *exec.Cmd
	input io.Closer
}

// findBouncer returns "" if PgBouncer is not installed.
func findBouncer() string {
	for _, name := range []string{"pgbouncer", "/usr/sbin/pgbouncer"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	return ""
}

const bouncerSettings = `[databases]
* = host=%s port=%s user=%s %s
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 14
server_login_retry = 0.1
ignore_startup_parameters = extra_float_digits
`

func startBouncer(ctx context.Context, dir, serverURL string) (*bouncer, error) {
	address, err := url.Parse(serverURL)
	if err != nil {
		return nil, err
	}
	free, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, err
	}
	port := free.Addr().(*net.TCPAddr).Port
	password, _ := address.User.Password()
	if password != "" {
		password = "password='" + strings.ReplaceAll(password, "'", "''") + "'"
	}
	settings := fmt.Sprintf(bouncerSettings, address.Hostname(), cmp.Or(address.Port(), "5432"), address.User.Username(), password, port)
	if os.Geteuid() == 0 {
		settings += "user = nobody\n"
	}
	file := filepath.Join(dir, fmt.Sprintf("pgbouncer-%d.ini", port))
	if err := errors.Join(free.Close(), os.WriteFile(file, []byte(settings), 0o600)); err != nil {
		return nil, err
	}
	address.Host = free.Addr().String()
	// The shell ends it when its input closes, so also if this process is killed.
	b := &bouncer{url: address.String(), cmd: exec.Command("sh", "-c", `"$0" -q "$1" & read _; kill -KILL $!; wait`, findBouncer(), file)}
	if b.input, err = b.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	if err := b.cmd.Start(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for pause(ctx, 20*time.Millisecond) {
		if conn, err := net.Dial("tcp", address.Host); err == nil {
			return b, conn.Close()
		}
	}
	b.stop()
	return nil, fmt.Errorf("start PgBouncer: %w", context.Cause(ctx))
}

func (b *bouncer) stop() {
	_ = b.input.Close()
	_ = b.cmd.Wait()
}
