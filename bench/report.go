//go:build linux

package main

import (
	"fmt"
	"slices"
)

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// mean is for CPU time: a median would drop the turns in which the collector ran.
func mean(values []float64) (sum float64) {
	for _, v := range values {
		sum += v
	}
	return sum / float64(len(values))
}

// ratios divides round by round, so that a slow spell of the machine cancels out.
func ratios(a, b []float64) []float64 {
	quotients := make([]float64, len(a))
	for i := range a {
		quotients[i] = a[i] / b[i]
	}
	return quotients
}

// printResults prints the mean cost and the median latencies over the rounds, and their ratio to bare's.
func printResults(w workload, results []result) {
	fmt.Printf("\n%s (%s)\n  %-16s %11s %9s %19s %16s %16s %15s\n",
		w.title, w.name, "", "calls/CPU-s", "µs/call", "of bare (range)", "p50 ms", "p99 ms", "peak MiB")
	base := results[0]
	for _, r := range results {
		speed := ratios(base.cost, r.cost)
		fmt.Printf("  %-16s %11.0f %9.1f %7.2f (%.2f-%.2f) %8.2f (%.2fx) %8.2f (%.2fx) %7.0f (%.2fx)\n",
			r.arm, 1/mean(r.cost), mean(r.cost)*1e6, mean(base.cost)/mean(r.cost), slices.Min(speed), slices.Max(speed),
			median(r.p50)*1e3, median(ratios(r.p50, base.p50)), median(r.p99)*1e3, median(ratios(r.p99, base.p99)),
			r.memory/mebibyte, r.memory/base.memory)
	}
}

// chart draws each arm's calls per CPU-second as a share of bare's.
func chart(results []result) []byte {
	const left, unit, row = 140, 240, 32
	svg := fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="680" height="%[1]d" font-family="sans-serif" font-size="14">
<rect width="680" height="%[1]d" fill="#fff"/>
<text x="12" y="24" font-weight="bold">Small calls per CPU-second, as a share of a bare reverse_proxy (RS256)</text>
`, 48+row*len(results))
	for i, r := range results {
		share, y, colour := mean(results[0].cost)/mean(r.cost), 40+row*i, "#b4bcc6"
		if r.arm == defaults.name {
			colour = "#1f6feb"
		}
		svg = fmt.Appendf(svg, `<text x="%d" y="%d" text-anchor="end">%s</text><rect x="%d" y="%d" width="%.0f" height="22" fill="%s"/><text x="%.0f" y="%[2]d">%.2[9]f</text>
`, left-8, y+16, r.arm, left, y, share*unit, colour, left+share*unit+6, share)
	}
	return append(svg, "</svg>\n"...)
}
