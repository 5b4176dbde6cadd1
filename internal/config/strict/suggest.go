package strict

import (
	"fmt"
	"strings"
)

func matchFold(word string, known []string) (string, bool) {
	for _, candidate := range known {
		if strings.EqualFold(word, candidate) {
			return candidate, true
		}
	}
	return "", false
}

var separators = strings.NewReplacer("-", "", "_", "", " ", "", ".", "")

// Suggestion ends a message with the known word nearest to a mistyped one. It is empty if none is near.
func Suggestion(word string, known []string) string {
	word = separators.Replace(strings.ToLower(word))
	best, bestDistance := "", max(len(word)/3, 2)+1
	for _, candidate := range known {
		plain := separators.Replace(strings.ToLower(candidate))
		if len(word) > 2*len(plain) {
			continue
		}
		if distance := editDistance(word, plain); distance < bestDistance && distance < len(plain) {
			best, bestDistance = candidate, distance
		}
	}
	if best == "" {
		return ""
	}
	return fmt.Sprintf("; did you mean %q?", best)
}

func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
