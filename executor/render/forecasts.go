package render

import (
	"math"
	"reflect"
	"regexp"
	"regexp/syntax"
	"strconv"
	"strings"
)

// A forecast is the most that a call will cost, in bytes or in work that is as dear. Most functions need none,
// since their result is at most a few times their arguments, and can be measured once it is there.
type forecast func(args []reflect.Value) float64

// piece is the cost of one element of a list or a dictionary that a call makes.
const piece = 32

var forecasts = map[string]forecast{
	"repeat": func(a []reflect.Value) float64 { return number(a[0]) * length(a[1]) },
	"indent": indented, "nindent": indented,
	"replace":  func(a []reflect.Value) float64 { return occurrences(a[0], a[2]) * length(a[1]) },
	"wrapWith": func(a []reflect.Value) float64 { return length(a[2]) / max(number(a[0])/2, 1) * length(a[1]) },
	"join":     func(a []reflect.Value) float64 { return length(a[0]) * length(a[1]) },
	"split":    pieces, "splitList": pieces,
	"splitn": func(a []reflect.Value) float64 { return occurrences(a[0], a[2]) * piece },
	// Each character of the one is looked for in the other.
	"trimAll": product, "trimall": product,
	"printf": formatted, "failed": formatted,

	"until":     func(a []reflect.Value) float64 { return math.Abs(number(a[0])) * piece },
	"untilStep": func(a []reflect.Value) float64 { return series(number(a[0]), number(a[1]), number(a[2])) },
	"seq":       sequence,
	"uniq":      pairs, "mustUniq": pairs,
	"without": product, "mustWithout": product,
	// These compute exactly, with as many digits as it takes.
	"addf": decimals, "subf": decimals, "mulf": decimals, "divf": decimals, "add1f": decimals,

	"randAlpha": count, "randAlphaNum": count, "randAscii": count, "randNumeric": count, "randBytes": count,

	"fromJson": document, "mustFromJson": document, "fromYaml": yamlDocument, "fromYamlArray": yamlDocument,
	"semverCompare": func(a []reflect.Value) float64 { return length(a[0]) * 1024 },

	"regexMatch": search, "mustRegexMatch": search, "regexFind": search, "mustRegexFind": search, "regexStringSubmatch": search,
	"regexFindAll": searches, "mustRegexFindAll": searches, "regexSplit": searches, "mustRegexSplit": searches,
	"regexReplaceAll": replacements, "mustRegexReplaceAll": replacements,
	"regexReplaceAllLiteral": replacements, "mustRegexReplaceAllLiteral": replacements,
}

func number(v reflect.Value) float64 { return float64(v.Int()) }

// length is that of a text or a list, and 1 for anything else.
func length(v reflect.Value) float64 {
	if v.Kind() == reflect.Interface {
		v = v.Elem()
	}
	if v.Kind() != reflect.String && v.Kind() != reflect.Slice {
		return 1
	}
	return float64(v.Len())
}

func occurrences(part, text reflect.Value) float64 {
	return float64(strings.Count(text.String(), part.String()))
}

func count(a []reflect.Value) float64 { return number(a[0]) }

func pieces(a []reflect.Value) float64 { return occurrences(a[0], a[1]) * piece }

func pairs(a []reflect.Value) float64 { return length(a[0]) * length(a[0]) }

func product(a []reflect.Value) float64 { return length(a[0]) * length(a[1]) }

func decimals(a []reflect.Value) float64 { return math.Pow(length(a[len(a)-1]), 2) * 256 }

func document(a []reflect.Value) float64 { return length(a[0]) * 8 }

// yamlDocument allows for the parser's nodes. The parser bounds aliases itself.
func yamlDocument(a []reflect.Value) float64 { return length(a[0]) * 64 }

func indented(a []reflect.Value) float64 {
	return number(a[0]) * float64(strings.Count(a[1].String(), "\n")+1)
}

func series(from, to, step float64) float64 {
	// Near the ends of an int, Sprig's counter wraps around and never gets there.
	if max(math.Abs(from), math.Abs(to), math.Abs(step)) > 1<<52 {
		return math.Inf(1)
	}
	return math.Abs(to-from) / max(math.Abs(step), 1) * piece
}

func sequence(a []reflect.Value) float64 {
	switch bounds := a[0]; bounds.Len() {
	case 1:
		return series(1, number(bounds.Index(0)), 1)
	case 2:
		return series(number(bounds.Index(0)), number(bounds.Index(1)), 1)
	case 3:
		return series(number(bounds.Index(0)), number(bounds.Index(2)), number(bounds.Index(1)))
	}
	return 0
}

var (
	verb   = regexp.MustCompile(`%[^a-zA-Z%]*`)
	digits = regexp.MustCompile(`\d+`)
)

// formatted allows for widths, which pad each element of a list, and for verbs that name the same argument again.
func formatted(a []reflect.Value) float64 {
	const widestTakenFromArgument = 1e6
	arguments, _ := size(a[1])
	width, uses := 0.0, 1.0
	for _, flags := range verb.FindAllString(a[0].String(), -1) {
		if strings.Contains(flags, "[") {
			uses = float64(strings.Count(a[0].String(), "%"))
		}
		width += widestTakenFromArgument * float64(strings.Count(flags, "*"))
		for _, text := range digits.FindAllString(flags, -1) {
			n, _ := strconv.ParseFloat(text, 64)
			width += n
		}
	}
	return float64(arguments) * (uses + width/16)
}

// search is the cost of one pass of a regular expression over a text.
func search(a []reflect.Value) float64 {
	const longestPattern, stepsPerByte = 1024, 16
	if length(a[0]) > longestPattern {
		return math.Inf(1)
	}
	parsed, err := syntax.Parse(a[0].String(), syntax.Perl)
	if err != nil {
		return 0
	}
	program, err := syntax.Compile(parsed.Simplify())
	if err != nil {
		return 0
	}
	return float64(len(program.Inst)) * (length(a[1])/stepsPerByte + float64(program.NumCap)*8)
}

// searches allows for a pass from each position, which some patterns take.
func searches(a []reflect.Value) float64 { return search(a) * max(length(a[1])/1024, 1) }

// replacements allows for a match at each position, and for $0 in the replacement.
func replacements(a []reflect.Value) float64 { return searches(a) + (length(a[1])+1)*length(a[2]) }
