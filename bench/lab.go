//go:build linux

package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"strconv"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// lab is what every arm shares: the cores, an issuer and an upstream.
type lab struct {
	options
	dir                 string
	proxyCore, loadCore int
	issuer              *issuer
	upstream            *httptest.Server
	answer              atomic.Pointer[reply]
}

// reply is what the upstream answers to every call.
type reply struct {
	contentType string
	body        []byte
}

func newLab(o options) (*lab, error) {
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return nil, err
	}
	var cores []int
	for core := 0; len(cores) < allowed.Count(); core++ {
		if allowed.IsSet(core) {
			cores = append(cores, core)
		}
	}
	if len(cores) < 2 {
		return nil, errors.New("needs two cores: one for the proxy, one for the load")
	}
	l := &lab{options: o, proxyCore: cores[0], loadCore: cores[len(cores)-1]}
	if err := pinSelf(l.loadCore); err != nil {
		return nil, err
	}
	var err error
	if l.issuer, err = newIssuer(); err != nil {
		return nil, err
	}
	l.upstream = httptest.NewServer(http.HandlerFunc(l.serveUpstream))
	l.dir, err = os.MkdirTemp("", "bench")
	return l, err
}

// pinSelf moves every thread, and with them those they start, to one core.
func pinSelf(core int) error {
	runtime.GOMAXPROCS(1)
	var set unix.CPUSet
	set.Set(core)
	threads, err := os.ReadDir("/proc/self/task")
	for _, thread := range threads {
		id, _ := strconv.Atoi(thread.Name())
		err = errors.Join(err, unix.SchedSetaffinity(id, &set))
	}
	return err
}

func (l *lab) close() {
	l.upstream.CloseClientConnections()
	l.upstream.Close()
	l.issuer.server.Close()
	_ = os.RemoveAll(l.dir)
}

func (l *lab) serveUpstream(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodGet { // A listening stream.
		w.Header().Set("Content-Type", eventStream)
		_, _ = io.WriteString(w, ": open\n\n")
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
		return
	}
	_, _ = io.Copy(io.Discard, r.Body)
	answer := l.answer.Load()
	w.Header().Set("Content-Type", answer.contentType)
	if r.URL.RawQuery == "session" {
		w.Header().Set("Mcp-Session-Id", "ZP4N7RQ2XKD5JH3VWB6YTMCA2E")
	}
	if answer.contentType == eventStream {
		// An SDK flushes each event, so the length is never known.
		w.Header().Set("Transfer-Encoding", "chunked")
	} else {
		w.Header().Set("Content-Length", fmt.Sprint(len(answer.body)))
	}
	_, _ = w.Write(answer.body)
}
