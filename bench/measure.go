//go:build linux

package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"
)

// result is one arm's turns at one workload.
type result struct {
	arm string
	// Each has one value per round: CPU seconds a call, and latencies in seconds.
	cost, p50, p99 []float64
	memory         float64
}

func (l *lab) measure(w workload) ([]result, error) {
	random := rand.New(rand.NewPCG(l.seed, 0))
	answer := w.reply(random)
	l.answer.Store(&answer)
	tokens, bodies := w.tokens(l), w.bodies(random)
	requests := make([]request, max(len(tokens), len(bodies)))
	for i := range requests {
		requests[i] = request{client: clients[i%len(clients)], token: tokens[i%len(tokens)], body: bodies[i%len(bodies)]}
	}

	var drivers []*driver
	for _, a := range l.armsOf(w) {
		d, err := l.newDriver(w, a, slices.Clone(requests))
		if d != nil {
			defer d.close()
		}
		if err != nil {
			return nil, err
		}
		drivers = append(drivers, d)
	}

	results := make([]result, len(drivers))
	for range l.rounds {
		for _, i := range random.Perm(len(drivers)) {
			if err := l.turn(w, drivers[i], &results[i]); err != nil {
				return nil, err
			}
		}
	}
	for i, d := range drivers {
		results[i].arm, results[i].memory = d.arm.name, d.peakMemory()
		logged := d.sent
		if d.status != http.StatusOK {
			logged = 0
		}
		if err := d.checkLog(logged); err != nil {
			return nil, err
		}
		if err := l.profile(w, d); err != nil {
			return nil, err
		}
	}
	return results, nil
}

func (l *lab) armsOf(w workload) []arm {
	arms := []arm{bare}
	for _, a := range w.arms {
		if !l.arms.MatchString(a.name) {
			continue
		}
		if _, err := exec.LookPath(a.program); a.program != "" && err != nil {
			fmt.Fprintf(os.Stderr, "%s: left out %s, which is not on the PATH\n", w.name, a.program)
			continue
		}
		arms = append(arms, a)
	}
	return arms
}

// newDriver starts an arm and warms it up, so that it has seen every token.
func (l *lab) newDriver(w workload, a arm, requests []request) (*driver, error) {
	cores := strconv.Itoa(l.proxyCore)
	if w.twoCores {
		cores += "," + strconv.Itoa(l.loadCore)
	}
	p, err := l.start(a, cores)
	if err != nil {
		return nil, err
	}
	d := &driver{proxy: p, requests: requests, status: http.StatusOK, size: len(l.answer.Load().body)}
	if w.refused && a.name != bare.name {
		d.status = http.StatusUnauthorized
	}
	for range w.connections {
		c, err := dial(p.addr)
		if err != nil {
			return d, err
		}
		d.connections = append(d.connections, c)
	}
	warm := len(requests)
	if w.fresh {
		warm = freshPerTurn
	}
	_, err = d.drive(warm, time.Minute, w.sessions)
	return d, err
}

func (d *driver) close() {
	for _, c := range d.connections {
		_ = c.Close()
	}
	d.stop()
}

func (l *lab) turn(w workload, d *driver, r *result) error {
	most := math.MaxInt
	if w.fresh {
		most = freshPerTurn
	}
	before := d.cpu()
	latencies, err := d.drive(most, l.slice, false)
	if err != nil {
		return err
	}
	slices.Sort(latencies)
	n := len(latencies)
	r.cost = append(r.cost, (d.cpu()-before).Seconds()/float64(n))
	r.p50 = append(r.p50, latencies[n/2].Seconds())
	r.p99 = append(r.p99, latencies[n*99/100].Seconds())
	return nil
}

func (l *lab) profile(w workload, d *driver) error {
	if l.profiles == "" || d.arm.program != "" {
		return nil
	}
	const seconds = 5
	var group errgroup.Group
	group.Go(func() error {
		_, err := d.drive(math.MaxInt, seconds*time.Second, false)
		return err
	})
	group.Go(func() error {
		profile, err := d.debug(fmt.Sprint("profile?seconds=", seconds))
		if err != nil {
			return err
		}
		return os.WriteFile(filepath.Join(l.profiles, w.name+"."+d.arm.name+".pprof"), profile, 0o600)
	})
	return group.Wait()
}
