//go:build unix

package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/steptable/steptable/internal/dev/chaos/bank"
)

// lease is short so that a fault can outlast it. Only its flag changes it.
var lease = 2 * time.Second

// replica is the place of one worker process.
type replica struct {
	databaseURL string
	command     []string

	process *os.Process
	input   io.Closer
	exited  chan struct{}
	exit    error
}

// start returns when the worker has registered the release.
func (r *replica) start(ctx context.Context, release bank.Release) error {
	cmd := exec.Command(r.command[0], r.command[1:]...)
	cmd.Args = append(cmd.Args, "-release", string(release), "-lease", lease.String())
	cmd.Env, cmd.Stderr = append(os.Environ(), "DATABASE_URL="+r.databaseURL), os.Stderr
	// If this process is killed, the kernel hangs up on a stopped group that it orphans.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	input, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	output, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	ready := make(chan struct{})
	r.process, r.input, r.exited = cmd.Process, input, make(chan struct{})
	go func() {
		if bufio.NewScanner(output).Scan() {
			close(ready)
		}
		r.exit = cmd.Wait()
		close(r.exited)
	}()
	select {
	case <-ready:
		return nil
	case <-r.exited:
		return r.checkAlive()
	case <-ctx.Done():
		return fmt.Errorf("start a worker: %w", context.Cause(ctx))
	}
}

func (r *replica) checkAlive() error {
	select {
	case <-r.exited:
		return fmt.Errorf("a worker ended by itself: %v", r.exit) //nolint:errorlint // it may be nil
	default:
		return nil
	}
}

func (r *replica) kill() {
	if r.process != nil {
		_ = r.process.Kill()
		<-r.exited
	}
}

func (r *replica) shutDown(ctx context.Context) error {
	if err := r.checkAlive(); err != nil {
		return err
	}
	_ = r.input.Close()
	select {
	case <-r.exited:
		return r.exit
	case <-ctx.Done():
		return fmt.Errorf("a worker did not shut down: %w", context.Cause(ctx))
	}
}
