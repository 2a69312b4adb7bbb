package callstats

import (
	"math"
	"math/bits"
)

const (
	stepBits = 4
	steps    = 1 << stepBits // Buckets between a duration and its double.
	octaves  = 24
	// maxTenths is about 3.7 hours. Longer calls count as that in percentiles.
	maxTenths = steps<<(octaves-1) - 1
)

// Latency is in milliseconds. Max is exact, and the percentiles are within 3.2%.
type Latency struct {
	P50 float64 `json:"p50"`
	P95 float64 `json:"p95"`
	P99 float64 `json:"p99"`
	Max float64 `json:"max"`
}

// histogram counts durations in tenths of a millisecond, the log's resolution. There is one for
// each of thousands of rows, so it takes memory only for the octaves in use.
type histogram struct {
	octaves  [octaves]*[steps]uint32
	count    int64
	min, max float64
}

func (h *histogram) add(ms float64) {
	if h.count++; h.count == 1 {
		h.min = ms
	}
	h.min, h.max = min(h.min, ms), max(h.max, ms)
	tenths := uint32(min(ms*10+0.5, maxTenths))
	octave := max(bits.Len32(tenths)-stepBits, 0)
	if h.octaves[octave] == nil {
		h.octaves[octave] = new([steps]uint32)
	}
	h.octaves[octave][tenths>>max(octave-1, 0)%steps]++
}

// percentile uses the nearest rank, and answers with the middle of its bucket.
func (h *histogram) percentile(percent int64) float64 {
	rank := (h.count*percent + 99) / 100
	if rank == h.count {
		return h.max
	}
	for octave, counts := range h.octaves {
		if counts == nil {
			continue
		}
		for step, n := range counts {
			if rank -= int64(n); rank > 0 {
				continue
			}
			tenths := step
			if octave > 0 {
				width := 1 << (octave - 1)
				tenths = (steps+step)*width + width/2
			}
			return math.Min(math.Max(float64(tenths)/10, h.min), h.max)
		}
	}
	return h.max
}

func (h *histogram) latency() *Latency {
	if h.count == 0 {
		return nil
	}
	return &Latency{P50: h.percentile(50), P95: h.percentile(95), P99: h.percentile(99), Max: h.max}
}
