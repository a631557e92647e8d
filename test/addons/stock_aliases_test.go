package addons

import (
	"cmp"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/opslog/opslog/apis"
)

// describeKeys stands in for a file of certificates or of a private key, which are new in each run.
func describeKeys(content string) string {
	block, _ := pem.Decode([]byte(content))
	if block == nil || !strings.HasPrefix(content, "-----") {
		return content
	}
	c, err := x509.ParseCertificate(block.Bytes)
	if err != nil {
		return "<" + block.Type + ">"
	}
	return fmt.Sprintf("<certificate>\nsubject %s\nauthority %t\nkey %s\nnames %v\naddresses %v\nuses %v",
		c.Subject, c.IsCA, c.PublicKeyAlgorithm, c.DNSNames, c.IPAddresses, c.ExtKeyUsage)
}

// aliases name the values that are chosen anew in each run after the object that holds them, so that they compare by identity.
type aliases map[string]string

func (a aliases) add(value, name string) {
	if _, known := a[value]; !known && value != "" {
		a[value] = name
	}
}

func (a aliases) learn(st *stage) {
	shards := map[string]int{}
	for _, pod := range st.Pods {
		sharding, shard := pod.Labels[apis.LabelSharding], pod.Labels[apis.LabelComponent]
		if sharding != "" && a[shard] == "" {
			a[shard] = fmt.Sprintf("%s-<%d>", sharding, shards[sharding])
			a[envName(shard)] = envName(a[shard])
			shards[sharding]++
		}
	}
	for _, secret := range st.Secrets {
		if given := secret.Labels[apis.LabelManagedBy] == ""; given {
			a.add(string(secret.Data["password"]), string(secret.Data["password"]))
		}
	}
	named := a.replacer()
	for _, pod := range st.Pods {
		a.add(pod.Status.PodIP, "<address of "+named(pod.Name)+">")
		a.add(pod.Spec.NodeName, "<a node>")
	}
	for _, secret := range st.Secrets {
		a.add(string(secret.Data["password"]), "<password in "+named(secret.Name)+">")
	}
	for _, service := range st.Services {
		name := named(service.Name)
		if service.Spec.ClusterIP != corev1.ClusterIPNone {
			a.add(service.Spec.ClusterIP, "<address of "+name+">")
		}
		for _, ingress := range service.Status.LoadBalancer.Ingress {
			a.add(ingress.IP, "<load balancer of "+name+">")
		}
		for _, port := range service.Spec.Ports {
			if port.NodePort != 0 {
				a.add(strconv.Itoa(int(port.NodePort)), "<node port "+port.Name+" of "+name+">")
			}
		}
	}
}

func envName(name string) string { return strings.ToUpper(strings.ReplaceAll(name, "-", "_")) }

var number = regexp.MustCompile(`\b\d+(\.\d+){3}\b|\b\d{5}\b`)

// replacer takes addresses and ports only as whole words.
func (a aliases) replacer() func(string) string {
	var pairs []string
	for _, value := range slices.Backward(slices.Sorted(maps.Keys(a))) {
		if number.FindString(value) != value {
			pairs = append(pairs, value, a[value])
		}
	}
	texts, known := strings.NewReplacer(pairs...), map[string]string{}
	return func(text string) string {
		if _, done := known[text]; !done {
			known[text] = number.ReplaceAllStringFunc(texts.Replace(text), func(found string) string { return cmp.Or(a[found], found) })
		}
		return known[text]
	}
}

func (a aliases) apply(f facts) facts {
	named, result := a.replacer(), facts{}
	for key, value := range f {
		// KubeBlocks lists these in the order of its cache.
		if value = named(value); strings.Contains(key, " env KB_CLUSTER_") && strings.HasSuffix(key, "_LIST") {
			value = strings.Join(slices.Sorted(strings.SplitSeq(value, ",")), ",")
		}
		result[named(key)] = value
	}
	return result
}
