// Package suggest finds the word that someone meant to type.
package suggest

import "strings"

// Closest returns the choice nearest to typed, if one is near enough to be a slip.
// Letter case does not count, and the earlier choice wins a tie.
func Closest(typed string, choices []string) (closest string, found bool) {
	word := []rune(strings.ToLower(typed))
	best := min(1+len(word)/4, 3) + 1
	for _, choice := range choices {
		other := []rune(strings.ToLower(choice))
		if max(len(word)-len(other), len(other)-len(word)) >= best {
			continue
		}
		if edits := distance(word, other); edits < best && edits < len(word) {
			best, closest, found = edits, choice, true
		}
	}
	return closest, found
}

// distance counts the insertions, deletions, replacements and swaps of neighbours that turn a into b.
func distance(a, b []rune) int {
	older, previous, current := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range previous {
		previous[j] = j
	}
	for i := 1; i <= len(a); i++ {
		current[0] = i
		for j := 1; j <= len(b); j++ {
			replace := previous[j-1]
			if a[i-1] != b[j-1] {
				replace++
			}
			current[j] = min(replace, previous[j]+1, current[j-1]+1)
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				current[j] = min(current[j], older[j-2]+1)
			}
		}
		older, previous, current = previous, current, older
	}
	return previous[len(b)]
}
