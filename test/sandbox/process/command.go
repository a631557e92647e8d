package process

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// command prepares one start of the container.
func (c *runner) command(ctx context.Context) (*exec.Cmd, error) {
	p, o := c.pod, c.pod.object.Load()
	if _, down := p.node.down.Load(o.Name); down {
		return nil, errors.New("the pod is being kept down")
	}
	image, err := p.node.programs.of(c.spec.Image)
	if err != nil {
		return nil, err
	}
	if len(c.spec.Command) == 0 || c.spec.RestartPolicy != nil {
		return nil, errors.New("the process node needs a command, and takes no restartPolicy")
	}
	env, err := c.environment(ctx)
	if err = cmp.Or(err, p.fillVolumes(ctx), p.fillServiceAccount(ctx)); err != nil {
		return nil, err
	}
	root, err := c.rootFolder(ctx, image)
	if err != nil {
		return nil, err
	}
	user := cmp.Or(c.security().RunAsUser, ptr.Deref(o.Spec.SecurityContext, corev1.PodSecurityContext{}).RunAsUser)
	args := slices.Concat(p.join, []string{p.node.programs.bubblewrap}, isolation(), root,
		[]string{"--uid", fmt.Sprint(ptr.Deref(user, 0)), "--hostname", o.Name, "--chdir", cmp.Or(c.spec.WorkingDir, "/"), "--"})
	for _, word := range slices.Concat(c.spec.Command, c.spec.Args) {
		args = append(args, expand(word, env))
	}
	c.env = withDefaults(env, image, o.Name)
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Env = c.env
	return cmd, nil
}

func (c *runner) security() corev1.SecurityContext {
	return ptr.Deref(c.spec.SecurityContext, corev1.SecurityContext{})
}

// rootFolder returns bubblewrap's options for the container's files.
func (c *runner) rootFolder(ctx context.Context, image Image) ([]string, error) {
	args := append(image.mounts(), "--ro-bind", filepath.Join(c.pod.dir, "etc"), "/etc/node",
		"--ro-bind", filepath.Join(c.pod.dir, "account"), "/var/run/secrets/kubernetes.io/serviceaccount")
	// These are links, so that a file that is replaced is seen whole.
	for _, name := range []string{"hosts", "nsswitch.conf", "resolv.conf"} {
		args = append(args, "--symlink", "node/"+name, "/etc/"+name)
	}
	readOnly := ptr.Deref(c.security().ReadOnlyRootFilesystem, false)
	if !readOnly {
		tmp := filepath.Join(c.pod.dir, c.spec.Name+".tmp")
		if err := cmp.Or(os.RemoveAll(tmp), os.Mkdir(tmp, 0o755)); err != nil {
			return nil, err
		}
		args = append(args, "--bind", tmp, "/tmp")
	}
	// A mount comes after the one that it lies in.
	outerFirst := func(a, b corev1.VolumeMount) int { return cmp.Compare(len(a.MountPath), len(b.MountPath)) }
	for _, mount := range slices.SortedStableFunc(slices.Values(c.spec.VolumeMounts), outerFirst) {
		bind, err := c.pod.bind(ctx, mount)
		if err != nil {
			return nil, err
		}
		args = append(args, bind...)
	}
	args = append(args, image.packagedMounts()...)
	if readOnly || !image.Writable {
		args = append(args, "--remount-ro", "/")
	}
	return args, nil
}

func (p *pod) bind(ctx context.Context, mount corev1.VolumeMount) ([]string, error) {
	volumes := p.object.Load().Spec.Volumes
	folder, writable, err := p.folderOf(ctx, volumes[slices.IndexFunc(volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })])
	if err != nil {
		return nil, err
	}
	source := filepath.Join(folder, mount.SubPath)
	if _, err := os.Stat(source); err != nil {
		// A kubelet makes a folder of a subPath that is missing.
		if err := os.MkdirAll(source, 0o755); err != nil {
			return nil, err
		}
	}
	if writable && !mount.ReadOnly {
		return []string{"--bind", source, mount.MountPath}, nil
	}
	return []string{"--ro-bind", source, mount.MountPath}, nil
}
