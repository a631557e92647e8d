package kube

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"io"
	"math/big"
	mathrand "math/rand"
	"slices"
	"strings"
	"unicode"

	"k8s.io/utils/ptr"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
)

const lower, digits, symbols = "abcdefghijklmnopqrstuvwxyz", "0123456789", "!@#&*"

// password follows a policy that the planner has checked.
func password(policy appsv1.PasswordGenerationPolicy) string {
	switch {
	case policy.LetterCase == "LowerCases":
		return draw(policy, lower)
	case policy.LetterCase == "UpperCases":
		return draw(policy, strings.ToUpper(lower))
	case policy.Seed != "":
		return mixCases(draw(policy, lower), policy.Seed)
	}
	return draw(policy, lower+strings.ToUpper(lower))
}

// draw must keep the order in which it takes numbers: a seed has to give the password that KubeBlocks gave the same database.
func draw(policy appsv1.PasswordGenerationPolicy, letters string) string {
	source := rand.Reader
	if policy.Seed != "" {
		source = seeded(policy.Seed)
	}
	var text []rune
	add := func(count int32, alphabet string) {
		from := []rune(alphabet)
		for range count {
			next := from[random(source, len(from))]
			text = slices.Insert(text, random(source, len(text)+1), next)
		}
	}
	numDigits := ptr.Deref(policy.NumDigits, 0)
	add(policy.Length-numDigits-policy.NumSymbols, letters)
	add(numDigits, digits)
	add(policy.NumSymbols, cmp.Or(policy.SymbolCharacters, symbols))
	return string(text)
}

func random(source io.Reader, below int) int {
	n, _ := rand.Int(source, big.NewInt(int64(below))) // Neither source ever fails.
	return int(n.Int64())
}

func seeded(seed string) *mathrand.Rand {
	sum := sha256.Sum256([]byte(seed))
	return mathrand.New(mathrand.NewSource(int64(binary.BigEndian.Uint64(sum[:8]))))
}

// mixCases makes capitals of some letters, and not of all, by the bits of one number.
func mixCases(text, seed string) string {
	const mostBits = 62
	letters := 0
	for _, r := range text {
		if unicode.IsLetter(r) {
			letters++
		}
	}
	if letters < 2 {
		return text
	}
	bits := 1 + seeded(seed).Int63n(1<<min(letters, mostBits)-2)
	return strings.Map(func(r rune) rune {
		if !unicode.IsLetter(r) {
			return r
		}
		if bits&1 == 1 {
			r = unicode.ToUpper(r)
		}
		bits >>= 1
		return r
	}, text)
}
