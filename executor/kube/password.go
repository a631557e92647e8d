package kube

import (
	"cmp"
	"crypto/rand"
	"math/big"
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
)

// password follows a policy that the planner has checked.
func password(policy appsv1.PasswordGenerationPolicy) string {
	const lower, digits, symbols = "abcdefghijklmnopqrstuvwxyz", "0123456789", "!@#&*"
	letters := lower + strings.ToUpper(lower)
	switch policy.LetterCase {
	case "LowerCases":
		letters = lower
	case "UpperCases":
		letters = strings.ToUpper(lower)
	}
	var text []rune
	add := func(count int32, alphabet string) {
		from := []rune(alphabet)
		for range count {
			text = slices.Insert(text, random(len(text)+1), from[random(len(from))])
		}
	}
	add(ptr.Deref(policy.NumDigits, 0), digits)
	add(policy.NumSymbols, cmp.Or(policy.SymbolCharacters, symbols))
	add(policy.Length-int32(len(text)), letters)
	return string(text)
}

func random(below int) int {
	n, _ := rand.Int(rand.Reader, big.NewInt(int64(below))) // The default reader never fails.
	return int(n.Int64())
}
