package cluster

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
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

	// The variable is a command line, as it is for git and kubectl.
	line := cmp.Or(os.Getenv("KUBE_EDITOR"), os.Getenv("EDITOR"), "vi")
	editor := exec.CommandContext(cmd.Context(), "sh", "-c", line+` "$1"`, "sh", file.Name())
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
