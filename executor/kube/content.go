package kube

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"text/template"

	sprig "github.com/go-task/slim-sprig/v3"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	appsv1 "github.com/opslog/opslog/apis/apps/v1"
	"github.com/opslog/opslog/events/record"
)

// withContent returns a body with the data that the log must not hold.
func (a *Actor) withContent(ctx context.Context, step record.Step, body []byte) ([]byte, error) {
	var manifest unstructured.Unstructured
	if err := json.Unmarshal(body, &manifest.Object); err != nil {
		return nil, err
	}
	for key, policy := range step.Content.Generate {
		if err := unstructured.SetNestedField(manifest.Object, password(policy), "stringData", key); err != nil {
			return nil, err
		}
	}
	if step.Content.Template != nil {
		if err := a.addFiles(ctx, step, &manifest); err != nil {
			return nil, err
		}
	}
	return json.Marshal(manifest.Object)
}

func (a *Actor) addFiles(ctx context.Context, step record.Step, manifest *unstructured.Unstructured) error {
	files, err := a.render(ctx, step)
	if err != nil {
		return err
	}
	var before corev1.ConfigMap
	if step.Verb != record.VerbCreate {
		if err := a.get(ctx, step.Target, &before); err != nil {
			return err
		}
	}
	edition, _ := strconv.Atoi(before.Annotations[record.AnnotationEdition]) // A new one has none.
	if !maps.Equal(files, before.Data) {
		edition++
	}
	data := map[string]any{}
	for name := range before.Data {
		data[name] = nil
	}
	for name, text := range files {
		data[name] = text
	}
	manifest.Object["data"] = data
	return unstructured.SetNestedField(manifest.Object, strconv.Itoa(edition), "metadata", "annotations", record.AnnotationEdition)
}

func (a *Actor) render(ctx context.Context, step record.Step) (map[string]string, error) {
	content := step.Content
	var source corev1.ConfigMap
	if err := a.get(ctx, *content.Template, &source); apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("its template, ConfigMap %s in namespace %s, does not exist", content.Template.Name, content.Template.Namespace)
	} else if err != nil {
		return nil, err
	}
	variables, err := a.filled(step, content.Variables)
	if err != nil {
		return nil, err
	}
	return renderFiles(source.Data, variables)
}

// filled returns a copy of values with what their digests stand for.
func (a *Actor) filled(step record.Step, values map[string]string) (result map[string]string, err error) {
	raw, err := json.Marshal(values)
	if err == nil {
		raw, err = a.vault.Fill(step, raw)
	}
	if err != nil {
		return nil, err
	}
	err = json.Unmarshal(raw, &result)
	return result, err
}

// renderFiles offers no function that reads the engine's environment, the network or the clock.
func renderFiles(templates, variables map[string]string) (map[string]string, error) {
	files := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(templates)) {
		var text boundedText
		t, err := template.New(name).Option("missingkey=error").Funcs(sprig.HermeticTxtFuncMap()).Parse(templates[name])
		if err == nil {
			err = t.Execute(&text, variables)
		}
		if err != nil {
			return nil, err
		}
		files[name] = text.b.String()
	}
	return files, nil
}

type boundedText struct{ b strings.Builder }

func (t *boundedText) Write(p []byte) (int, error) {
	if t.b.Len()+len(p) > corev1.MaxSecretSize {
		return 0, fmt.Errorf("a rendered file is larger than the %d bytes that a ConfigMap holds", corev1.MaxSecretSize)
	}
	return t.b.Write(p)
}

// get reads an object whole. Nothing of it may reach a record.
func (a *Actor) get(ctx context.Context, ref record.Ref, into runtime.Object) error {
	return a.request(http.MethodGet, ref).Name(ref.Name).Do(ctx).Into(into)
}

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
	if policy.SymbolCharacters == "" {
		policy.SymbolCharacters = symbols
	}
	var text []rune
	add := func(count int32, alphabet string) {
		from := []rune(alphabet)
		for range count {
			text = slices.Insert(text, random(len(text)+1), from[random(len(from))])
		}
	}
	add(ptr.Deref(policy.NumDigits, 0), digits)
	add(policy.NumSymbols, policy.SymbolCharacters)
	add(policy.Length-int32(len(text)), letters)
	return string(text)
}

func random(below int) int {
	n, _ := rand.Int(rand.Reader, big.NewInt(int64(below))) // The default reader never fails.
	return int(n.Int64())
}
