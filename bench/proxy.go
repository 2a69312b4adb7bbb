//go:build linux

package main

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// proxy is an arm's running process.
type proxy struct {
	arm         arm
	dir         string
	addr, admin string
	process     *exec.Cmd
}

func freeAddr() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}

// start runs an arm on the given cores, with its output in files.
func (l *lab) start(a arm, cores string) (*proxy, error) {
	p := &proxy{arm: a}
	var errs [4]error
	p.dir, errs[0] = os.MkdirTemp(l.dir, "")
	p.addr, errs[1] = freeAddr()
	p.admin, errs[2] = freeAddr()
	self, err := os.Executable()
	errs[3] = err
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	command := a.command
	if command == nil {
		command = caddyCommand
	}
	args, err := command(l, p)
	if err != nil {
		return nil, err
	}
	p.process = exec.Command("taskset", append([]string{"-c", cores, cmp.Or(a.program, self)}, args...)...)
	p.process.Env = append(os.Environ(), asCaddy+"=1", "ISSUER="+l.issuer.server.URL, "XDG_CONFIG_HOME="+p.dir, "XDG_DATA_HOME="+p.dir)
	p.process.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	for name, stream := range map[string]*io.Writer{"stdout": &p.process.Stdout, "stderr": &p.process.Stderr} {
		file, err := os.Create(filepath.Join(p.dir, name))
		if err != nil {
			return nil, err
		}
		defer file.Close()
		*stream = file
	}
	if err := p.process.Start(); err != nil {
		return nil, err
	}
	for range 500 {
		if conn, err := net.Dial("tcp", p.addr); err == nil {
			return p, conn.Close()
		}
		time.Sleep(20 * time.Millisecond)
	}
	said, _ := os.ReadFile(filepath.Join(p.dir, "stderr"))
	p.stop()
	return nil, fmt.Errorf("%s did not start: %s", a.name, said)
}

func (p *proxy) stop() {
	_ = p.process.Process.Kill()
	_ = p.process.Wait()
	_ = os.RemoveAll(p.dir)
}

// cpu returns the CPU time of all the process's threads, user and system.
func (p *proxy) cpu() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(int32(^p.process.Process.Pid<<3|2), &now) // As clock_getcpuclockid(3) makes it.
	return time.Duration(now.Nano())
}

// number finds a number in text by the words that precede it.
func number(text []byte, label string) float64 {
	match := regexp.MustCompile(label + `\s*(\d+)`).FindSubmatch(text)
	if match == nil {
		return 0
	}
	n, _ := strconv.ParseFloat(string(match[1]), 64)
	return n
}

func (p *proxy) peakMemory() float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.process.Process.Pid))
	return number(status, "VmHWM:") * 1024
}

// liveMemory returns a Caddy arm's heap and stacks after a collection.
func (p *proxy) liveMemory() (float64, error) {
	if _, err := p.debug("heap?gc=1"); err != nil { // The first one only ages sync.Pools.
		return 0, err
	}
	stats, err := p.debug("heap?gc=1&debug=1")
	return number(stats, "# HeapAlloc =") + number(stats, "# Stack ="), err
}

func (p *proxy) debug(page string) ([]byte, error) {
	response, err := http.Get("http://" + p.admin + "/debug/pprof/" + page)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	return io.ReadAll(response.Body)
}

// checkLog fails unless the arm logged as many good calls as it answered.
func (p *proxy) checkLog(calls int) error {
	if !p.arm.logs {
		return nil
	}
	file, err := os.Open(filepath.Join(p.dir, "stdout"))
	if err != nil {
		return err
	}
	defer file.Close()
	lines, good := 0, 0
	scanner := bufio.NewScanner(file)
	for ; scanner.Scan(); lines++ {
		if bytes.Contains(scanner.Bytes(), []byte(`"outcome":"ok"`)) {
			good++
		}
	}
	if lines != calls || good != calls {
		return fmt.Errorf("%s answered %d calls, but logged %d lines, %d of them ok", p.arm.name, calls, lines, good)
	}
	return scanner.Err()
}
