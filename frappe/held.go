package frappe

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
)

// maxHeld is far above the consent page, the largest answer that is held.
const maxHeld = 4 << 20

// held is an answer of the site that the client has not seen yet.
type held struct {
	status int
	header http.Header
	body   bytes.Buffer
}

// hold passes r on, and keeps the answer back.
func hold(r *http.Request, next Next) (*held, error) {
	r.Header.Set("Accept-Encoding", "identity")
	answer := &held{header: http.Header{}}
	err := next(answer, r)
	answer.WriteHeader(http.StatusOK)
	return answer, err
}

func (h *held) Header() http.Header { return h.header }

func (h *held) WriteHeader(status int) {
	if status >= http.StatusOK {
		h.status = cmp.Or(h.status, status)
	}
}

func (h *held) Write(p []byte) (int, error) {
	if h.body.Len()+len(p) > maxHeld {
		return 0, errors.New("the site's answer is larger than 4 MiB")
	}
	return h.body.Write(p)
}

// Flush implements [http.Flusher], which proxies expect.
func (*held) Flush() {}

// decode reports whether the answer is a 200 with JSON that fits v.
func (h *held) decode(v any) bool {
	return h.status == http.StatusOK && json.Unmarshal(h.body.Bytes(), v) == nil
}

func (h *held) release(w http.ResponseWriter) {
	w.Header().Del("Server") // As a proxy does on the answers that it writes itself.
	for name, values := range h.header {
		w.Header()[name] = append(w.Header()[name], values...)
	}
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(h.status)
	_, _ = w.Write(h.body.Bytes()) // A client that left needs no answer.
}
