package kube

import (
	"testing"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
)

// These are what KubeBlocks 1.0.2 gives. A database that it has made knows no others.
func TestASeedGivesKubeBlocksPassword(t *testing.T) {
	for want, policy := range map[string]appsv1.PasswordGenerationPolicy{
		"0Do79G6dq6":                       {Length: 10, NumDigits: new(int32(5)), Seed: "shop"},
		"Lm@7Z@4##oL!RDyxYcV#*1URqiFQui&6": {Length: 32, NumDigits: new(int32(4)), NumSymbols: 8, Seed: "another seed"},
		"4adoxhz3gwd2qmg2":                 {Length: 16, NumDigits: new(int32(4)), LetterCase: "LowerCases", Seed: "shop"},
		"0339663q":                         {Length: 8, NumDigits: new(int32(7)), LetterCase: "MixedCases", Seed: "shop"},
		"895sB811":                         {Length: 8, NumDigits: new(int32(6)), LetterCase: "MixedCases", Seed: "x"},
		"4A_DOX7_Z3GWD2QG": {
			Length: 16, NumDigits: new(int32(4)), NumSymbols: 2, SymbolCharacters: "-_", LetterCase: "UpperCases", Seed: "shop",
		},
	} {
		if got := password(policy); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	if got := password(appsv1.PasswordGenerationPolicy{Length: 1024, Seed: "shop"}); len(got) != 1024 {
		t.Errorf("the longest password has %d characters", len(got))
	}
}
