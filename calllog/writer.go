package calllog

import (
	"bytes"
	"errors"
	"io"
	"runtime"
	"slices"
	"sync"
	"time"
)

const (
	// maxHold leaves the scheduler a margin within the promised second.
	maxHold   = 950 * time.Millisecond
	maxQueue  = 8 << 20
	closeWait = 2 * time.Second
	// maxWrite is Linux's PIPE_BUF: a larger write to a pipe may be interleaved with other writers'.
	maxWrite = 4096
	// maxSpare is the largest buffer that is kept for reuse.
	maxSpare = 256 << 10
)

// Errors that reach [WriterConfig.OnError], besides those of Out.
var (
	ErrStalled  = errors.New("the call log's writer is stalled: lines are queued until it recovers")
	ErrOverflow = errors.New("the call log's queue of 8 MiB is full: lines are dropped")
)

// WriterConfig configures a [Writer].
type WriterConfig struct {
	// Out receives whole lines, one Write at a time, of at most 4096 bytes unless one line is longer.
	Out io.Writer
	// OnError, if set, hears of faults and of how many lines each has cost. It runs on a goroutine
	// of its own, and faults of one kind are summed up to one report a second.
	OnError func(err error, lost int)
	// OneLinePerWrite is for an Out that makes a datagram of each Write.
	OneLinePerWrite bool
}

// Writer writes records as JSON lines. Calls that finish together share one write.
// It is safe for concurrent use, and has no goroutine while it is idle.
type Writer struct {
	out    lineWriter // Used by the draining goroutine alone.
	faults faults
	drain  func() // w.drainQueue, bound once so that starting it allocates nothing.

	mu       sync.Mutex
	progress sync.Cond // Signals a change of written or stalled.
	queue    batch     // The lines for the next write.
	writing  batch     // The lines that Out has now.
	// taken and written count the batches that have left the queue, and those that Out is done with.
	taken, written uint64
	draining       bool
	stalled        bool
	watchdog       *time.Timer
	watching       bool
}

type batch struct {
	lines []byte
	since time.Time // When its first line came.
}

// NewWriter returns a Writer for cfg.Out, which stays the caller's to close.
func NewWriter(cfg WriterConfig) *Writer {
	w := &Writer{out: lineWriter{out: cfg.Out, limit: maxWrite}, faults: faults{onError: cfg.OnError}}
	if cfg.OneLinePerWrite {
		w.out.limit = 0
	}
	w.progress.L, w.faults.reported.L = &w.mu, &w.faults.mu
	w.drain = w.drainQueue
	return w
}

// Log writes one line and returns when Out has taken it, or has failed to. If Out stalls, Log
// returns within a second, and at once from then on: up to 8 MiB of lines wait for Out to recover.
func (w *Writer) Log(r *Record) {
	var space [512]byte
	line := append(r.AppendJSON(space[:0]), '\n')

	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.writing.lines)+len(w.queue.lines)+len(line) > maxQueue {
		w.faults.add(overflowFault, ErrOverflow, 1)
		return
	}
	if len(w.queue.lines) == 0 {
		w.queue.since = time.Now()
	}
	w.queue.lines = append(w.queue.lines, line...)
	if !w.draining {
		// The caller cannot write the line itself: nothing would free it from a Write that hangs.
		w.draining = true
		go w.drain()
	}
	if !w.watching && !w.stalled {
		w.watch(w.holdLeft())
	}
	for mine := w.taken + 1; w.written < mine && !w.stalled; {
		w.progress.Wait()
	}
}

// Failures returns the number of lines lost so far, to failed writes and to a full queue.
func (w *Writer) Failures() uint64 { return w.faults.total.Load() }

// Close waits for queued lines to be written and for faults to be reported, two seconds at most for
// each. It does not close Out, and Log still works afterwards, for calls that outlive their config.
func (w *Writer) Close() {
	w.mu.Lock()
	last := w.taken
	if len(w.queue.lines) > 0 {
		last++
	}
	waitUntil(&w.progress, closeWait, func() bool { return w.written >= last })
	w.mu.Unlock()
	w.faults.flush()
}

// waitUntil waits on c, whose lock is held, until done holds or the limit has passed.
func waitUntil(c *sync.Cond, limit time.Duration, done func() bool) {
	expired := false
	timer := time.AfterFunc(limit, func() {
		c.L.Lock()
		defer c.L.Unlock()
		expired = true
		c.Broadcast()
	})
	defer timer.Stop()
	for !done() && !expired {
		c.Wait()
	}
}

func (w *Writer) drainQueue() {
	for more := true; more; {
		// Calls that are ready to run add their lines first, and share the system call.
		runtime.Gosched()
		lost, err := w.out.write(w.take())
		if err != nil {
			w.faults.add(writeFault, err, lost)
		}
		more = w.finish()
	}
}

func (w *Writer) take() []byte {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.queue, w.writing = w.writing, w.queue
	w.taken++
	return w.writing.lines
}

// finish releases the callers of the batch just written, and reports whether more lines wait.
func (w *Writer) finish() (more bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.written++
	w.draining = len(w.queue.lines) > 0
	// Under steady load the queue may never be empty, so a batch written in time ends a stall too.
	if w.stalled && (!w.draining || time.Since(w.writing.since) < maxHold) {
		w.stalled = false
	}
	if w.writing.lines = w.writing.lines[:0]; cap(w.writing.lines) > maxSpare {
		w.writing.lines = nil
	}
	w.progress.Broadcast()
	return w.draining
}

// watch sets the one timer that serves all callers. It is never stopped: it looks at the oldest
// line when it fires, so a busy Writer touches it about once a second.
func (w *Writer) watch(after time.Duration) {
	w.watching = true
	if w.watchdog == nil {
		w.watchdog = time.AfterFunc(after, w.checkStall)
	} else {
		w.watchdog.Reset(after)
	}
}

func (w *Writer) checkStall() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.watching = false; !w.draining {
		return
	}
	if left := w.holdLeft(); left > 0 {
		w.watch(left)
		return
	}
	w.stalled = true
	w.faults.add(stallFault, ErrStalled, 0)
	w.progress.Broadcast()
}

// holdLeft returns how much longer the oldest unwritten line may hold its caller.
func (w *Writer) holdLeft() time.Duration {
	if len(w.writing.lines) > 0 {
		return maxHold - time.Since(w.writing.since)
	}
	return maxHold - time.Since(w.queue.since)
}

// lineWriter cuts a batch into writes of whole lines.
type lineWriter struct {
	out   io.Writer
	limit int  // A write holds more than one line only within this size.
	torn  bool // A failed write has left half a line behind.
}

var newline = []byte{'\n'}

// write returns the number of lines that out did not take whole, and its last error.
func (w *lineWriter) write(lines []byte) (lost int, lastErr error) {
	for len(lines) > 0 {
		n := bytes.LastIndexByte(lines[:min(len(lines), w.limit)], '\n') + 1
		if n == 0 {
			n = bytes.IndexByte(lines, '\n') + 1
		}
		piece := lines[:n]
		if w.torn { // In the same write, so that out is offered the lines even while it fails.
			piece = slices.Concat(newline, piece)
		}
		if unwritten, err := w.send(piece); err != nil {
			lost, lastErr = lost+bytes.Count(lines[max(n-len(unwritten), 0):n], newline), err
		}
		lines = lines[n:]
	}
	return lost, lastErr
}

// send goes on after a short write for as long as out takes something and names no other fault.
func (w *lineWriter) send(p []byte) (unwritten []byte, err error) {
	for len(p) > 0 {
		n, err := w.out.Write(p)
		if n = min(n, len(p)); n > 0 {
			w.torn, p = p[n-1] != '\n', p[n:]
		}
		if err != nil && !errors.Is(err, io.ErrShortWrite) {
			return p, err
		}
		if n <= 0 {
			return p, io.ErrShortWrite
		}
	}
	return nil, nil
}
