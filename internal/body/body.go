// Package body reads a request body whole, so that it can be judged before any
// of it is forwarded, and bounds the memory that all such bodies take.
package body

import (
	"context"
	"errors"
	"io"
	"math/bits"
	"net/http"
	"sync"
	"time"
)

const (
	// small bodies cost no more than their connection, and skip the budget.
	small = 64 << 10
	// readLimit is how long a client may take to send a body.
	readLimit = 2 * time.Minute
)

// The reasons why a body was not read, besides the errors of its source.
var (
	ErrTooLarge = errors.New("the request body is too large")
	ErrTooSlow  = errors.New("the request body took more than two minutes to arrive")
	ErrBusy     = errors.New("too many large messages are in flight")
)

// Reader reads bodies up to a size.
type Reader struct {
	limit  int64
	budget *budget
}

// NewReader returns a Reader for bodies of at most limit bytes.
func NewReader(limit int64) *Reader {
	return &Reader{limit: limit, budget: newBudget(limit)}
}

// Limit returns the size of the largest body.
func (rd *Reader) Limit() int64 { return rd.limit }

// Reserve takes size bytes of the caller's share for another use, such as an
// answer that must be held. It waits a few seconds, and then fails with [ErrBusy].
func (rd *Reader) Reserve(ctx context.Context, caller string, size int64) (giveBack func(), err error) {
	return rd.budget.reserve(ctx, caller, size)
}

// Body is a body in memory, and its replay for the upstream. Its memory is
// reused once it has been read to the end or closed.
type Body struct {
	// mu guards against a transport that still reads after the handler ended.
	mu      sync.Mutex
	data    []byte
	offset  int
	err     error
	release func()
}

// Read fills b from r, whose arrival began at start. caller names whose share
// of the budget a large body takes. Close b afterwards, whatever the result.
func (rd *Reader) Read(b *Body, r *http.Request, start time.Time, caller func() string) error {
	size := r.ContentLength
	if size > rd.limit {
		return ErrTooLarge
	}
	if size == 0 || r.Body == nil {
		return nil
	}
	first := size
	if size < 0 {
		size, first = rd.limit, 512
	}
	// One spare byte lets the last read see the end, or the excess.
	b.data = make([]byte, 0, min(first, size, small)+1)
	for {
		n, err := r.Body.Read(b.data[len(b.data):cap(b.data)])
		b.data = b.data[:len(b.data)+n]
		switch {
		case int64(len(b.data)) > size:
			return ErrTooLarge
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case time.Since(start) > readLimit:
			return ErrTooSlow
		case len(b.data) < cap(b.data):
		case len(b.data) < small:
			b.data = append(make([]byte, 0, min(4*len(b.data), small)), b.data...)
		default:
			if err := rd.enlarge(r.Context(), b, size, caller()); err != nil {
				return err
			}
		}
	}
}

// buffers holds large buffers by the bit length of their capacity. Fresh ones
// would cost more in page faults and collection than the scan of their content.
var buffers [64]sync.Pool

// enlarge moves b into a buffer for the whole body. It reserves once, so that
// bodies never wait for each other while each holds a part of the budget.
func (rd *Reader) enlarge(ctx context.Context, b *Body, size int64, caller string) error {
	class := bits.Len64(uint64(size - 1))
	giveBack, err := rd.budget.reserve(ctx, caller, 1<<class)
	if err != nil {
		return err
	}
	buffer, ok := buffers[class].Get().(*[]byte)
	if !ok {
		buffer = new(make([]byte, 0, 1<<class+1))
	}
	b.data = append((*buffer)[:0:size+1], b.data...)
	b.release = func() {
		buffers[class].Put(buffer)
		giveBack()
	}
	return nil
}

// Bytes returns the content. It is valid until the first Read or Close.
func (b *Body) Bytes() []byte { return b.data }

func (b *Body) Read(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.err != nil {
		return 0, b.err
	}
	n := copy(p, b.data[b.offset:])
	b.offset += n
	if b.offset == len(b.data) {
		b.end(io.EOF)
	}
	return n, b.err
}

// Close frees the memory.
func (b *Body) Close() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.err == nil {
		b.end(http.ErrBodyReadAfterClose)
	}
	return nil
}

func (b *Body) end(err error) {
	if b.release != nil {
		b.release()
	}
	b.data, b.release, b.err = nil, nil, err
}
