//go:build linux

package main

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"
)

// memoryWorkload measures bytes, on a fresh process per arm.
type memoryWorkload struct {
	name, title string
	measure     func(*lab, *driver) (float64, error)
}

const idleStreams = 5000

var memoryWorkloads = []memoryWorkload{
	{"idle-streams", "Heap and stack for each of 5,000 idle streams", perIdleStream},
	{"huge-json", "Growth of peak memory over a 100 MiB result, JSON", overHugeResult(jsonType)},
	{"huge-sse", "Growth of peak memory over a 100 MiB result, SSE", overHugeResult(eventStream)},
}

func (l *lab) measureMemory(m memoryWorkload) error {
	w := small(m.name, m.title, fewPeople, defaults)
	random := rand.New(rand.NewPCG(l.seed, 0))
	requests := []request{{token: w.tokens(l)[0], body: w.bodies(random)[0]}}
	fmt.Printf("\n%s (%s)\n", m.title, m.name)
	for _, a := range l.armsOf(w) {
		l.answer.Store(new(w.reply(random)))
		d, err := l.newDriver(w, a, requests)
		var size float64
		if err == nil {
			size, err = m.measure(l, d)
		}
		if d != nil {
			d.close()
		}
		if err != nil {
			return err
		}
		fmt.Printf("  %-16s %8.1f KiB\n", a.name, size/1024)
	}
	return nil
}

func perIdleStream(_ *lab, d *driver) (float64, error) {
	before, err := d.liveMemory()
	if err != nil {
		return 0, err
	}
	for range idleStreams {
		c, err := dial(d.addr)
		if err != nil {
			return 0, err
		}
		d.connections = append(d.connections, c)
		answer, err := c.send("GET /mcp", request{token: d.requests[0].token}) //nolint:bodyclose // It stays open.
		if err != nil {
			return 0, err
		}
		if answer.StatusCode != http.StatusOK {
			return 0, fmt.Errorf("%s answered %s", d.arm.name, answer.Status)
		}
	}
	after, err := d.liveMemory()
	return (after - before) / idleStreams, err
}

func overHugeResult(contentType string) func(*lab, *driver) (float64, error) {
	return func(l *lab, d *driver) (float64, error) {
		answer := replyOf(contentType, base64Text, 100*mebibyte)(rand.New(rand.NewPCG(l.seed, 0)))
		l.answer.Store(&answer)
		d.size = len(answer.body)
		before := d.peakMemory()
		if _, err := d.drive(1, time.Minute, false); err != nil {
			return 0, err
		}
		return d.peakMemory() - before, d.checkLog(d.sent)
	}
}
