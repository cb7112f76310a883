package main

import (
	"fmt"
	"slices"
)

// figures has one measure from each round.
type figures []float64

func (b *bench) figures(trial string, figure func(*result) float64) (all figures) {
	for _, r := range b.results[trial] {
		all = append(all, figure(r))
	}
	return all
}

// against divides each round's figure by the other's from the same round.
func (f figures) against(other figures) (ratios figures) {
	for i := range min(len(f), len(other)) {
		ratios = append(ratios, f[i]/other[i])
	}
	return ratios
}

func (f figures) median() float64 {
	sorted := slices.Sorted(slices.Values(f))
	return (sorted[len(f)/2] + sorted[(len(f)-1)/2]) / 2
}

func sum(f figures) (total float64) {
	for _, one := range f {
		total += one
	}
	return total
}

// text gives the median, and after it the least and the most if there were several rounds.
func (f figures) text(decimals int, unit string) string {
	text := fmt.Sprintf("%.*f%s", decimals, f.median(), unit)
	if len(f) > 1 {
		text += fmt.Sprintf(" (%.*f to %.*f)", decimals, slices.Min(f), decimals, slices.Max(f))
	}
	return text
}
