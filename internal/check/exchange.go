package check

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/caddymcpauth/caddy-mcp-auth/internal/sse"
)

// maxAnswer is far above the longest tool lists in use.
const maxAnswer = 16 << 20

// answer is what became of one request to the MCP endpoint.
type answer struct {
	err    error // The status and header may have come before it.
	status int
	header http.Header
	body   []byte // of a stream: the data of the event that was waited for
	rpc    message
}

type message struct {
	Method string          `json:"method"`
	Result json.RawMessage `json:"result"`
	Error  *struct {
		Code    int    `json:"code"`
		Message string `json:"message"`
	} `json:"error"`
}

func parseMessage(data []byte) message {
	var m message
	if json.Unmarshal(data, &m) != nil {
		return message{}
	}
	return m
}

func (a *answer) accepted() bool { return a.err == nil && a.status/100 == 2 }

func (a *answer) hasResult() bool { return a.accepted() && a.rpc.Result != nil }

func (a *answer) isStream() bool { return a.status == http.StatusOK && sse.IsStream(a.header) }

func (a *answer) timedOut() bool { return errors.Is(a.err, context.DeadlineExceeded) }

// awaited picks the event at which to stop reading a stream. With nil, the
// stream's header is enough.
type awaited func(event *sse.Splitter, data []byte) bool

func aResponse(_ *sse.Splitter, data []byte) bool {
	m := parseMessage(data)
	return m.Result != nil || m.Error != nil
}

func anyEvent(*sse.Splitter, []byte) bool { return true }

func theEndpoint(event *sse.Splitter, _ []byte) bool { return event.TypeIs("endpoint") }

// exchange sends one request, and follows no redirect. Package fetch cannot do
// this part: it reads an answer to its end, and a stream has none.
func (w *walk) exchange(ctx context.Context, method, url string, header http.Header, body []byte, until awaited) *answer {
	ctx, cancel := context.WithTimeout(ctx, w.cfg.Timeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return &answer{err: errors.New("not a valid URL")}
	}
	req.Header = header
	req.Header.Set("User-Agent", clientName)

	a := new(answer)
	resp, err := w.transport.RoundTrip(req)
	if err == nil {
		defer resp.Body.Close()
		a.status, a.header = resp.StatusCode, resp.Header
		content := http.MaxBytesReader(nil, resp.Body, maxAnswer)
		switch {
		case !a.isStream():
			a.body, err = io.ReadAll(content)
		case until != nil:
			a.body, err = readEvent(content, until)
		}
	}
	switch _, tooLarge := errors.AsType[*http.MaxBytesError](err); {
	case err == nil:
		a.rpc = parseMessage(a.body)
	case tooLarge:
		a.err = fmt.Errorf("the answer is over %d MiB", maxAnswer>>20)
	case ctx.Err() != nil:
		a.err = ctx.Err()
	default:
		a.err = err
	}
	return a
}

var errStreamEnded = errors.New("the event stream ended before the answer came")

func readEvent(stream io.Reader, until awaited) ([]byte, error) {
	var (
		splitter sse.Splitter
		event    []byte
	)
	buffer := make([]byte, 32<<10)
	for {
		n, err := stream.Read(buffer)
		for kind, data, rest := splitter.Next(buffer[:n]); kind != sse.More; kind, data, rest = splitter.Next(rest) {
			if kind == sse.Data {
				event = append(event, data...)
				continue
			}
			if len(event) > 0 && until(&splitter, event) {
				return event, nil
			}
			event = event[:0]
		}
		if errors.Is(err, io.EOF) {
			return nil, errStreamEnded
		}
		if err != nil {
			return nil, err
		}
	}
}
