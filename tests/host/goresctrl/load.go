// Loads a class file into the resctrl that the file "mounts" names, as containerd and CRI-O do.
//
//	go mod init load && go get github.com/intel/goresctrl@v0.14.0 && go mod tidy
//	go build -ldflags "-X github.com/intel/goresctrl/pkg/rdt.mountInfoPath=mounts" -o load
//
// Build it in a copy of this folder, and give its path to the tests in GORESCTRL_LOADER.
package main

import (
	"fmt"
	"os"

	"github.com/intel/goresctrl/pkg/rdt"
)

func main() {
	err := rdt.Initialize("")
	if err == nil {
		err = rdt.SetConfigFromFile(os.Args[1], true)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
