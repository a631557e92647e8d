package cluster

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/opslog/opslog/executor/explain/printable"
)

// confirm has the user type name.
func confirm(cmd *cobra.Command, what, name string) error {
	cmd.PrintErrf("%s. Type %q to go ahead: ", printable.Line(what), name)
	// A read cannot be interrupted, so it is left behind if the command is.
	typed := make(chan string, 1)
	go func() {
		defer close(typed)
		if lines := bufio.NewScanner(cmd.InOrStdin()); lines.Scan() {
			typed <- strings.TrimSpace(lines.Text())
		}
	}()
	select {
	case <-cmd.Context().Done():
		cmd.PrintErrln()
		return errors.New("interrupted; nothing was changed")
	case answer, ok := <-typed:
		if !ok {
			cmd.PrintErrln()
			return errors.New("there is no input to confirm with, so nothing was changed; pass --auto-approve")
		}
		if answer != name {
			return fmt.Errorf("%q is not %q; nothing was changed", answer, name)
		}
		return nil
	}
}

// editOp lets the user change op in an editor. An edit that cannot be read is
// left in its file.
func editOp(cmd *cobra.Command, op *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	data, err := yaml.Marshal(op.Object)
	if err != nil {
		return nil, err
	}
	file, err := os.CreateTemp("", "opsrequest-*.yaml")
	if err != nil {
		return nil, err
	}
	_, err = file.Write(data)
	if err := errors.Join(err, file.Close()); err != nil {
		return nil, err
	}

	words := editorCommand(runtime.GOOS, cmp.Or(os.Getenv("KUBE_EDITOR"), os.Getenv("EDITOR")))
	editor := exec.CommandContext(cmd.Context(), words[0], append(words[1:], file.Name())...)
	editor.Stdin, editor.Stdout, editor.Stderr = os.Stdin, os.Stdout, os.Stderr
	edited := &unstructured.Unstructured{}
	if err = editor.Run(); err == nil {
		data, err = os.ReadFile(file.Name())
	}
	if err == nil {
		err = yaml.UnmarshalStrict(data, edited)
	}
	if err == nil && edited.Object == nil {
		err = errors.New("it is empty")
	}
	if err != nil {
		return nil, fmt.Errorf("nothing was created from the edit in %s: %w", file.Name(), err)
	}
	return edited, os.Remove(file.Name())
}

var windowsWord = regexp.MustCompile(`"[^"]*"|\S+`)

// editorCommand returns the words that go before the file's name. The user's setting is a command line, as it is for git and kubectl.
func editorCommand(system, line string) []string {
	if system != "windows" {
		return []string{"sh", "-c", cmp.Or(line, "vi") + ` "$1"`, "sh"}
	}
	words := windowsWord.FindAllString(cmp.Or(strings.TrimSpace(line), "notepad"), -1)
	return texts(words, func(word string) string { return strings.Trim(word, `"`) })
}
