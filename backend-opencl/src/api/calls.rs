//! Every OpenCL function that gputape knows. Adding a regular one is one entry here.

/// Hands the table to the macro `$then`.
///
/// An entry gives the function's index in `cl_icd_dispatch`, the version that added it, its
/// [`Op`](crate::api::Op), and its parameters with their [`Role`](crate::api::Role)s. A name ends at
/// its first underscore, so that one function can have several signatures.
#[macro_export]
macro_rules! opencl_calls {
    ($then:ident) => {
        $then! {
            exported {
                [0] 10 Enumerate fn clGetPlatformIDs(num_entries: U32,
                    platforms: OutObjects(Platform, num_entries), num_platforms: OutU32) -> Status;
                [1] 10 Query fn clGetPlatformInfo(platform: Object(Platform), param_name: Info,
                    param_value_size: Size, param_value: Answer(param_value_size),
                    param_value_size_ret: OutU64) -> Status;
                [2] 10 Enumerate fn clGetDeviceIDs(platform: Object(Platform),
                    device_type: Flags("cl_device_type"), num_entries: U32,
                    devices: OutObjects(Device, num_entries), num_devices: OutU32) -> Status;
                [3] 10 Query fn clGetDeviceInfo(device: Object(Device), param_name: Info,
                    param_value_size: Size, param_value: Answer(param_value_size),
                    param_value_size_ret: OutU64) -> Status;
                [4] 10 Context fn clCreateContext(properties: Properties, num_devices: U32,
                    devices: Objects(Device, num_devices), pfn_notify: Callback(ERRORS),
                    user_data: Opaque, errcode_ret: Errcode) -> New(Context);
                [5] 10 Context fn clCreateContextFromType(properties: Properties,
                    device_type: Flags("cl_device_type"), pfn_notify: Callback(ERRORS),
                    user_data: Opaque, errcode_ret: Errcode) -> New(Context);
                [6] 10 Retain fn clRetainContext(context: Object(Context)) -> Status;
                [7] 10 Release fn clReleaseContext(context: Object(Context)) -> Status;
                [8] 10 Query fn clGetContextInfo(context: Object(Context), param_name: Info,
                    param_value_size: Size, param_value: Answer(param_value_size),
                    param_value_size_ret: OutU64) -> Status;
                [9] 10 Queue fn clCreateCommandQueue(context: Object(Context),
                    device: Object(Device), properties: Flags(QUEUE_FLAGS),
                    errcode_ret: Errcode) -> New(Queue);
                [10] 10 Retain fn clRetainCommandQueue(command_queue: Object(Queue)) -> Status;
                [11] 10 Release fn clReleaseCommandQueue(command_queue: Object(Queue)) -> Status;
                [12] 10 Query fn clGetCommandQueueInfo(command_queue: Object(Queue),
                    param_name: Info, param_value_size: Size, param_value: Answer(param_value_size),
                    param_value_size_ret: OutU64) -> Status;
                [13] 10 Plain fn clSetCommandQueueProperty(command_queue: Object(Queue),
                    properties: Flags(QUEUE_FLAGS), enable: Bool, old_properties: OutU64) -> Status;
                [14] 10 Memory fn clCreateBuffer(context: Object(Context), flags: Flags(MEM_FLAGS),
                    size: Size, host_ptr: Host, errcode_ret: Errcode) -> New(Mem);
                [15] 10 Memory fn clCreateImage2D(context: Object(Context), flags: Flags(MEM_FLAGS),
                    image_format: Struct(IMAGE_FORMAT, 8), image_width: Size, image_height: Size,
                    image_row_pitch: Size, host_ptr: Host, errcode_ret: Errcode) -> New(Mem);
                [16] 10 Memory fn clCreateImage3D(context: Object(Context), flags: Flags(MEM_FLAGS),
                    image_format: Struct(IMAGE_FORMAT, 8), image_width: Size, image_height: Size,
                    image_depth: Size, image_row_pitch: Size, image_slice_pitch: Size,
                    host_ptr: Host, errcode_ret: Errcode) -> New(Mem);
                [17] 10 Retain fn clRetainMemObject(memobj: Object(Mem)) -> Status;
                [18] 10 Release fn clReleaseMemObject(memobj: Object(Mem)) -> Status;
                [19] 10 Query fn clGetSupportedImageFormats(context: Object(Context),
                    flags: Flags(MEM_FLAGS), image_type: Enum("cl_mem_object_type"),
                    num_entries: U32, image_formats: OutFormats(num_entries),
                    num_image_formats: OutU32) -> Status;
                [20] 10 Query fn clGetMemObjectInfo(memobj: Object(Mem), param_name: Info,
                    param_value_size: Size, param_value: Answer(param_value_size),
                    param_value_size_ret: OutU64) -> Status;
                [21] 10 Query fn clGetImageInfo(image: Object(Mem), param_name: Info,
                    param_value_size: Size, param_value: Answer(param_value_size),
                    param_value_size_ret: OutU64) -> Status;
                [22] 10 Plain fn clCreateSampler(context: Object(Context), normalized_coords: Bool,
                    addressing_mode: Enum("cl_addressing_mode"),
                    filter_mode: Enum("cl_filter_mode"), errcode_ret: Errcode) -> New(Sampler);
                [23] 10 Retain fn clRetainSampler(sampler: Object(Sampler)) -> Status;
                [24] 10 Release fn clReleaseSampler(sampler: Object(Sampler)) -> Status;
                [25] 10 Query fn clGetSamplerInfo(sampler: Object(Sampler), param_name: Info,
                    param_value_size: Size, param_value: Answer(param_value_size),
                    param_value_size_ret: OutU64) -> Status;
                [26] 10 Program fn clCreateProgramWithSource(context: Object(Context), count: U32,
                    strings: Strings(count, Some(lengths)), lengths: Sizes(count),
                    errcode_ret: Errcode) -> New(Program);
                [27] 10 Program fn clCreateProgramWithBinary(context: Object(Context),
                    num_devices: U32, device_list: Objects(Device, num_devices),
                    lengths: Sizes(num_devices), binaries: Strings(num_devices, Some(lengths)),
                    binary_status: OutStatuses(num_devices), errcode_ret: Errcode) -> New(Program);
                [28] 10 Retain fn clRetainProgram(program: Object(Program)) -> Status;
                [29] 10 Release fn clReleaseProgram(program: Object(Program)) -> Status;
                [30] 10 Build fn clBuildProgram(program: Object(Program), num_devices: U32,
                    device_list: Objects(Device, num_devices), options: Text,
                    pfn_notify: Callback(OBJECT), user_data: Opaque) -> Status;
                [31] 10 Aside fn clUnloadCompiler() -> Status;
                [32] 10 Query fn clGetProgramInfo(program: Object(Program), param_name: Info,
                    param_value_size: Size, param_value: Answer(param_value_size),
                    param_value_size_ret: OutU64) -> Status;
                [33] 10 Query fn clGetProgramBuildInfo(program: Object(Program),
                    device: Object(Device), param_name: Info, param_value_size: Size,
                    param_value: Answer(param_value_size), param_value_size_ret: OutU64) -> Status;
                [34] 10 Kernel fn clCreateKernel(program: Object(Program), kernel_name: Text,
                    errcode_ret: Errcode) -> New(Kernel);
                [35] 10 Kernel fn clCreateKernelsInProgram(program: Object(Program),
                    num_kernels: U32, kernels: OutObjects(Kernel, num_kernels),
                    num_kernels_ret: OutU32) -> Status;
                [36] 10 Retain fn clRetainKernel(kernel: Object(Kernel)) -> Status;
                [37] 10 Release fn clReleaseKernel(kernel: Object(Kernel)) -> Status;
                [38] 10 SetArg fn clSetKernelArg(kernel: Object(Kernel), arg_index: U32,
                    arg_size: Size, arg_value: Bytes(arg_size)) -> Status;
                [39] 10 Query fn clGetKernelInfo(kernel: Object(Kernel), param_name: Info,
                    param_value_size: Size, param_value: Answer(param_value_size),
                    param_value_size_ret: OutU64) -> Status;
                [40] 10 Query fn clGetKernelWorkGroupInfo(kernel: Object(Kernel),
                    device: Object(Device), param_name: Info, param_value_size: Size,
                    param_value: Answer(param_value_size), param_value_size_ret: OutU64) -> Status;
                [41] 10 Wait fn clWaitForEvents(num_events: U32, event_list: Waits) -> Status;
                [42] 10 Poll fn clGetEventInfo(event: Object(Event), param_name: Info,
                    param_value_size: Size, param_value: Answer(param_value_size),
                    param_value_size_ret: OutU64) -> Status;
                [43] 10 Retain fn clRetainEvent(event: Object(Event)) -> Status;
                [44] 10 Release fn clReleaseEvent(event: Object(Event)) -> Status;
                [45] 10 Poll fn clGetEventProfilingInfo(event: Object(Event), param_name: Info,
                    param_value_size: Size, param_value: Answer(param_value_size),
                    param_value_size_ret: OutU64) -> Status;
                [46] 10 Plain fn clFlush(command_queue: Object(Queue)) -> Status;
                [47] 10 Finish fn clFinish(command_queue: Object(Queue)) -> Status;
                [48] 10 Read(Linear) fn clEnqueueReadBuffer(command_queue: Object(Queue),
                    buffer: Object(Mem), blocking_read: Blocking, offset: Size, size: Size,
                    ptr: Host, num_events_in_wait_list: U32, event_wait_list: Waits,
                    event: NewEvent) -> Status;
                [49] 10 Write(Linear) fn clEnqueueWriteBuffer(command_queue: Object(Queue),
                    buffer: Target, blocking_write: Blocking, offset: Size, size: Size, ptr: Host,
                    num_events_in_wait_list: U32, event_wait_list: Waits,
                    event: NewEvent) -> Status;
                [50] 10 Command fn clEnqueueCopyBuffer(command_queue: Object(Queue),
                    src_buffer: Object(Mem), dst_buffer: Target, src_offset: Size, dst_offset: Size,
                    size: Size, num_events_in_wait_list: U32, event_wait_list: Waits,
                    event: NewEvent) -> Status;
                [51] 10 Read(Image) fn clEnqueueReadImage(command_queue: Object(Queue),
                    image: Object(Mem), blocking_read: Blocking, origin: Triple, region: Triple,
                    row_pitch: Size, slice_pitch: Size, ptr: Host, num_events_in_wait_list: U32,
                    event_wait_list: Waits, event: NewEvent) -> Status;
                [52] 10 Write(Image) fn clEnqueueWriteImage(command_queue: Object(Queue),
                    image: Target, blocking_write: Blocking, origin: Triple, region: Triple,
                    input_row_pitch: Size, input_slice_pitch: Size, ptr: Host,
                    num_events_in_wait_list: U32, event_wait_list: Waits,
                    event: NewEvent) -> Status;
                [53] 10 Command fn clEnqueueCopyImage(command_queue: Object(Queue),
                    src_image: Object(Mem), dst_image: Target, src_origin: Triple,
                    dst_origin: Triple, region: Triple, num_events_in_wait_list: U32,
                    event_wait_list: Waits, event: NewEvent) -> Status;
                [54] 10 Command fn clEnqueueCopyImageToBuffer(command_queue: Object(Queue),
                    src_image: Object(Mem), dst_buffer: Target, src_origin: Triple, region: Triple,
                    dst_offset: Size, num_events_in_wait_list: U32, event_wait_list: Waits,
                    event: NewEvent) -> Status;
                [55] 10 Command fn clEnqueueCopyBufferToImage(command_queue: Object(Queue),
                    src_buffer: Object(Mem), dst_image: Target, src_offset: Size,
                    dst_origin: Triple, region: Triple, num_events_in_wait_list: U32,
                    event_wait_list: Waits, event: NewEvent) -> Status;
                [56] 10 Map(Linear) fn clEnqueueMapBuffer(command_queue: Object(Queue),
                    buffer: Object(Mem), blocking_map: Blocking, map_flags: Flags("cl_map_flags"),
                    offset: Size, size: Size, num_events_in_wait_list: U32, event_wait_list: Waits,
                    event: NewEvent, errcode_ret: Errcode) -> Address;
                [57] 10 Map(Image) fn clEnqueueMapImage(command_queue: Object(Queue),
                    image: Object(Mem), blocking_map: Blocking, map_flags: Flags("cl_map_flags"),
                    origin: Triple, region: Triple, image_row_pitch: OutU64,
                    image_slice_pitch: OutU64, num_events_in_wait_list: U32, event_wait_list: Waits,
                    event: NewEvent, errcode_ret: Errcode) -> Address;
                [58] 10 Unmap fn clEnqueueUnmapMemObject(command_queue: Object(Queue),
                    memobj: Object(Mem), mapped_ptr: Host, num_events_in_wait_list: U32,
                    event_wait_list: Waits, event: NewEvent) -> Status;
                [59] 10 Launch fn clEnqueueNDRangeKernel(command_queue: Object(Queue),
                    kernel: Object(Kernel), work_dim: U32, global_work_offset: Sizes(work_dim),
                    global_work_size: Sizes(work_dim), local_work_size: Sizes(work_dim),
                    num_events_in_wait_list: U32, event_wait_list: Waits,
                    event: NewEvent) -> Status;
                [60] 10 Launch fn clEnqueueTask(command_queue: Object(Queue),
                    kernel: Object(Kernel), num_events_in_wait_list: U32, event_wait_list: Waits,
                    event: NewEvent) -> Status;
                [61] 10 Native fn clEnqueueNativeKernel(command_queue: Object(Queue),
                    user_func: Opaque, args: Bytes(cb_args), cb_args: Size, num_mem_objects: U32,
                    mem_list: Objects(Mem, num_mem_objects), args_mem_loc: Opaque,
                    num_events_in_wait_list: U32, event_wait_list: Waits,
                    event: NewEvent) -> Status;
                [62] 10 Command fn clEnqueueMarker(command_queue: Object(Queue),
                    event: NewEvent) -> Status;
                [63] 10 Command fn clEnqueueWaitForEvents(command_queue: Object(Queue),
                    num_events: U32, event_list: Waits) -> Status;
                [64] 10 Command fn clEnqueueBarrier(command_queue: Object(Queue)) -> Status;
                [65] 10 Lookup fn clGetExtensionFunctionAddress(func_name: Text) -> Address;
                [66] 0 Import fn clCreateFromGLBuffer(context: Object(Context),
                    flags: Flags(MEM_FLAGS), bufobj: U32, errcode_ret: Errcode) -> New(Mem);
                [67] 0 Import fn clCreateFromGLTexture2D(context: Object(Context),
                    flags: Flags(MEM_FLAGS), target: U32, miplevel: I32, texture: U32,
                    errcode_ret: Errcode) -> New(Mem);
                [68] 0 Import fn clCreateFromGLTexture3D(context: Object(Context),
                    flags: Flags(MEM_FLAGS), target: U32, miplevel: I32, texture: U32,
                    errcode_ret: Errcode) -> New(Mem);
                [69] 0 Import fn clCreateFromGLRenderbuffer(context: Object(Context),
                    flags: Flags(MEM_FLAGS), renderbuffer: U32, errcode_ret: Errcode) -> New(Mem);
                [70] 0 Aside fn clGetGLObjectInfo(memobj: Object(Mem), gl_object_type: OutU32,
                    gl_object_name: OutU32) -> Status;
                [71] 0 Aside fn clGetGLTextureInfo(memobj: Object(Mem), param_name: Info,
                    param_value_size: Size, param_value: Answer(param_value_size),
                    param_value_size_ret: OutU64) -> Status;
                [72] 0 Acquire fn clEnqueueAcquireGLObjects(command_queue: Object(Queue),
                    num_objects: U32, mem_objects: Objects(Mem, num_objects),
                    num_events_in_wait_list: U32, event_wait_list: Waits,
                    event: NewEvent) -> Status;
                [73] 0 GiveBack fn clEnqueueReleaseGLObjects(command_queue: Object(Queue),
                    num_objects: U32, mem_objects: Objects(Mem, num_objects),
                    num_events_in_wait_list: U32, event_wait_list: Waits,
                    event: NewEvent) -> Status;
                [81] 11 Plain fn clSetEventCallback(event: Object(Event),
                    command_exec_callback_type: Enum("cl_execution_status"),
                    pfn_notify: Callback(EVENT), user_data: Opaque) -> Status;
                [82] 11 SubBuffer fn clCreateSubBuffer(buffer: Object(Mem), flags: Flags(MEM_FLAGS),
                    buffer_create_type: Enum("cl_buffer_create_type"),
                    buffer_create_info: Struct(BUFFER_REGION, 16),
                    errcode_ret: Errcode) -> New(Mem);
                [83] 11 Plain fn clSetMemObjectDestructorCallback(memobj: Object(Mem),
                    pfn_notify: Callback(OBJECT), user_data: Opaque) -> Status;
                [84] 11 UserEvent fn clCreateUserEvent(context: Object(Context),
                    errcode_ret: Errcode) -> New(Event);
                [85] 11 SetUserEvent fn clSetUserEventStatus(event: Object(Event),
                    execution_status: I32) -> Status;
                [86] 11 Read(Rect) fn clEnqueueReadBufferRect(command_queue: Object(Queue),
                    buffer: Object(Mem), blocking_read: Blocking, buffer_origin: Triple,
                    host_origin: Triple, region: Triple, buffer_row_pitch: Size,
                    buffer_slice_pitch: Size, host_row_pitch: Size, host_slice_pitch: Size,
                    ptr: Host, num_events_in_wait_list: U32, event_wait_list: Waits,
                    event: NewEvent) -> Status;
                [87] 11 Write(Rect) fn clEnqueueWriteBufferRect(command_queue: Object(Queue),
                    buffer: Target, blocking_write: Blocking, buffer_origin: Triple,
                    host_origin: Triple, region: Triple, buffer_row_pitch: Size,
                    buffer_slice_pitch: Size, host_row_pitch: Size, host_slice_pitch: Size,
                    ptr: Host, num_events_in_wait_list: U32, event_wait_list: Waits,
                    event: NewEvent) -> Status;
                [88] 11 Command fn clEnqueueCopyBufferRect(command_queue: Object(Queue),
                    src_buffer: Object(Mem), dst_buffer: Target, src_origin: Triple,
                    dst_origin: Triple, region: Triple, src_row_pitch: Size, src_slice_pitch: Size,
                    dst_row_pitch: Size, dst_slice_pitch: Size, num_events_in_wait_list: U32,
                    event_wait_list: Waits, event: NewEvent) -> Status;
                [93] 12 SubDevices fn clCreateSubDevices(in_device: Object(Device),
                    properties: Partition, num_devices: U32,
                    out_devices: OutObjects(Device, num_devices),
                    num_devices_ret: OutU32) -> Status;
                [94] 12 Retain fn clRetainDevice(device: Object(Device)) -> Status;
                [95] 12 Release fn clReleaseDevice(device: Object(Device)) -> Status;
                [96] 12 Memory fn clCreateImage(context: Object(Context), flags: Flags(MEM_FLAGS),
                    image_format: Struct(IMAGE_FORMAT, 8), image_desc: Struct(IMAGE_DESC, 72),
                    host_ptr: Host, errcode_ret: Errcode) -> New(Mem);
                [97] 12 Program fn clCreateProgramWithBuiltInKernels(context: Object(Context),
                    num_devices: U32, device_list: Objects(Device, num_devices), kernel_names: Text,
                    errcode_ret: Errcode) -> New(Program);
                [98] 12 Build fn clCompileProgram(program: Object(Program), num_devices: U32,
                    device_list: Objects(Device, num_devices), options: Text,
                    num_input_headers: U32, input_headers: Objects(Program, num_input_headers),
                    header_include_names: Strings(num_input_headers, None),
                    pfn_notify: Callback(OBJECT), user_data: Opaque) -> Status;
                [99] 12 Build fn clLinkProgram(context: Object(Context), num_devices: U32,
                    device_list: Objects(Device, num_devices), options: Text,
                    num_input_programs: U32, input_programs: Objects(Program, num_input_programs),
                    pfn_notify: Callback(OBJECT), user_data: Opaque,
                    errcode_ret: Errcode) -> New(Program);
                [100] 12 Aside fn clUnloadPlatformCompiler(platform: Object(Platform)) -> Status;
                [101] 12 Query fn clGetKernelArgInfo(kernel: Object(Kernel), arg_indx: U32,
                    param_name: Info, param_value_size: Size, param_value: Answer(param_value_size),
                    param_value_size_ret: OutU64) -> Status;
                [102] 12 Command fn clEnqueueFillBuffer(command_queue: Object(Queue),
                    buffer: Target, pattern: Bytes(pattern_size), pattern_size: Size, offset: Size,
                    size: Size, num_events_in_wait_list: U32, event_wait_list: Waits,
                    event: NewEvent) -> Status;
                [103] 12 Command fn clEnqueueFillImage(command_queue: Object(Queue), image: Target,
                    fill_color: FillColor, origin: Triple, region: Triple,
                    num_events_in_wait_list: U32, event_wait_list: Waits,
                    event: NewEvent) -> Status;
                [104] 12 Command fn clEnqueueMigrateMemObjects(command_queue: Object(Queue),
                    num_mem_objects: U32, mem_objects: Objects(Mem, num_mem_objects),
                    flags: Flags(MIGRATION_FLAGS), num_events_in_wait_list: U32,
                    event_wait_list: Waits, event: NewEvent) -> Status;
                [105] 12 Command fn clEnqueueMarkerWithWaitList(command_queue: Object(Queue),
                    num_events_in_wait_list: U32, event_wait_list: Waits,
                    event: NewEvent) -> Status;
                [106] 12 Command fn clEnqueueBarrierWithWaitList(command_queue: Object(Queue),
                    num_events_in_wait_list: U32, event_wait_list: Waits,
                    event: NewEvent) -> Status;
                [107] 12 Lookup fn clGetExtensionFunctionAddressForPlatform(
                    platform: Object(Platform), func_name: Text) -> Address;
                [108] 0 Import fn clCreateFromGLTexture(context: Object(Context),
                    flags: Flags(MEM_FLAGS), target: U32, miplevel: I32, texture: U32,
                    errcode_ret: Errcode) -> New(Mem);
                [123] 20 Queue fn clCreateCommandQueueWithProperties(context: Object(Context),
                    device: Object(Device), properties: Properties,
                    errcode_ret: Errcode) -> New(Queue);
                [124] 20 Plain fn clCreatePipe(context: Object(Context), flags: Flags(MEM_FLAGS),
                    pipe_packet_size: U32, pipe_max_packets: U32, properties: Properties,
                    errcode_ret: Errcode) -> New(Mem);
                [125] 20 Query fn clGetPipeInfo(pipe: Object(Mem), param_name: Info,
                    param_value_size: Size, param_value: Answer(param_value_size),
                    param_value_size_ret: OutU64) -> Status;
                [126] 20 SvmAlloc fn clSVMAlloc(context: Object(Context), flags: Flags(MEM_FLAGS),
                    size: Size, alignment: U32) -> New(Allocation);
                [127] 20 SvmFree fn clSVMFree(context: Object(Context),
                    svm_pointer: Svm) -> Nothing;
                [128] 20 SvmFree fn clEnqueueSVMFree(command_queue: Object(Queue),
                    num_svm_pointers: U32, svm_pointers: SvmList(num_svm_pointers),
                    pfn_free_func: Callback(SVM_FREE), user_data: Opaque,
                    num_events_in_wait_list: U32, event_wait_list: Waits,
                    event: NewEvent) -> Status;
                [129] 20 SvmCopy fn clEnqueueSVMMemcpy(command_queue: Object(Queue),
                    blocking_copy: Blocking, dst_ptr: SvmTarget, src_ptr: Svm, size: Size,
                    num_events_in_wait_list: U32, event_wait_list: Waits,
                    event: NewEvent) -> Status;
                [130] 20 Command fn clEnqueueSVMMemFill(command_queue: Object(Queue),
                    svm_ptr: SvmTarget, pattern: Bytes(pattern_size), pattern_size: Size,
                    size: Size, num_events_in_wait_list: U32, event_wait_list: Waits,
                    event: NewEvent) -> Status;
                [131] 20 Map(Svm) fn clEnqueueSVMMap(command_queue: Object(Queue),
                    blocking_map: Blocking, flags: Flags("cl_map_flags"), svm_ptr: Svm, size: Size,
                    num_events_in_wait_list: U32, event_wait_list: Waits,
                    event: NewEvent) -> Status;
                [132] 20 Unmap fn clEnqueueSVMUnmap(command_queue: Object(Queue), svm_ptr: Svm,
                    num_events_in_wait_list: U32, event_wait_list: Waits,
                    event: NewEvent) -> Status;
                [133] 20 Plain fn clCreateSamplerWithProperties(context: Object(Context),
                    sampler_properties: Properties, errcode_ret: Errcode) -> New(Sampler);
                [134] 20 SetArgPointer fn clSetKernelArgSVMPointer(kernel: Object(Kernel),
                    arg_index: U32, arg_value: Svm) -> Status;
                [135] 20 ExecInfo fn clSetKernelExecInfo(kernel: Object(Kernel), param_name: Info,
                    param_value_size: Size, param_value: Bytes(param_value_size)) -> Status;
                [137] 21 Kernel fn clCloneKernel(source_kernel: Object(Kernel),
                    errcode_ret: Errcode) -> New(Kernel);
                [138] 21 Program fn clCreateProgramWithIL(context: Object(Context),
                    il: Blob(length), length: Size, errcode_ret: Errcode) -> New(Program);
                [139] 21 Command fn clEnqueueSVMMigrateMem(command_queue: Object(Queue),
                    num_svm_pointers: U32, svm_pointers: SvmList(num_svm_pointers),
                    sizes: Sizes(num_svm_pointers), flags: Flags(MIGRATION_FLAGS),
                    num_events_in_wait_list: U32, event_wait_list: Waits,
                    event: NewEvent) -> Status;
                [140] 21 Query fn clGetDeviceAndHostTimer(device: Object(Device),
                    device_timestamp: OutU64, host_timestamp: OutU64) -> Status;
                [141] 21 Query fn clGetHostTimer(device: Object(Device),
                    host_timestamp: OutU64) -> Status;
                [142] 21 Query fn clGetKernelSubGroupInfo(kernel: Object(Kernel),
                    device: Object(Device), param_name: Info, input_value_size: Size,
                    input_value: Bytes(input_value_size), param_value_size: Size,
                    param_value: Answer(param_value_size), param_value_size_ret: OutU64) -> Status;
                [143] 21 Plain fn clSetDefaultDeviceCommandQueue(context: Object(Context),
                    device: Object(Device), command_queue: Object(Queue)) -> Status;
                [144] 22 Plain fn clSetProgramReleaseCallback(program: Object(Program),
                    pfn_notify: Callback(OBJECT), user_data: Opaque) -> Status;
                [145] 22 Plain fn clSetProgramSpecializationConstant(program: Object(Program),
                    spec_id: U32, spec_size: Size, spec_value: Bytes(spec_size)) -> Status;
                [146] 30 Memory fn clCreateBufferWithProperties(context: Object(Context),
                    properties: Properties, flags: Flags(MEM_FLAGS), size: Size, host_ptr: Host,
                    errcode_ret: Errcode) -> New(Mem);
                [147] 30 Memory fn clCreateImageWithProperties(context: Object(Context),
                    properties: Properties, flags: Flags(MEM_FLAGS),
                    image_format: Struct(IMAGE_FORMAT, 8), image_desc: Struct(IMAGE_DESC, 72),
                    host_ptr: Host, errcode_ret: Errcode) -> New(Mem);
                [148] 30 Plain fn clSetContextDestructorCallback(context: Object(Context),
                    pfn_notify: Callback(OBJECT), user_data: Opaque) -> Status;
                [149] 31 Query fn clGetKernelSuggestedLocalWorkSize(command_queue: Object(Queue),
                    kernel: Object(Kernel), work_dim: U32, global_work_offset: Sizes(work_dim),
                    global_work_size: Sizes(work_dim),
                    suggested_local_work_size: OutSizes(work_dim)) -> Status;
                // Phones' libraries export these, and programs link them.
                [] 0 Memory fn clImportMemoryARM(context: Object(Context), flags: Flags(MEM_FLAGS),
                    properties: Properties, memory: Host, size: Size,
                    errcode_ret: Errcode) -> New(Mem);
                [] 0 Aside fn clSetPerfHintQCOM(context: Object(Context), perf_hint: U32) -> Status;
                // cl_qcom_recordable_queues
                [] 0 Plain fn clNewRecordingQCOM(command_queue: Object(Queue),
                    errcode_ret: Errcode) -> New(CommandBuffer);
                [] 0 Plain fn clEndRecordingQCOM(recording: Object(CommandBuffer)) -> Status;
                [] 0 Retain fn clRetainRecordingQCOM(recording: Object(CommandBuffer)) -> Status;
                [] 0 Release fn clReleaseRecordingQCOM(recording: Object(CommandBuffer)) -> Status;
                [] 0 Commands fn clEnqueueRecordingQCOM(command_queue: Object(Queue),
                    recording: Object(CommandBuffer),
                    num_args: Size, args: Updates(Changed::Arguments, num_args),
                    num_offsets: Size, offsets: Updates(Changed::Offsets, num_offsets),
                    num_globals: Size, global_sizes: Updates(Changed::GlobalSizes, num_globals),
                    num_locals: Size, local_sizes: Updates(Changed::LocalSizes, num_locals),
                    num_events_in_wait_list: U32, event_wait_list: Waits,
                    event: NewEvent) -> Status;
                [] 0 Commands fn clEnqueueRecordingSVMQCOM(command_queue: Object(Queue),
                    recording: Object(CommandBuffer),
                    num_args: Size, args: Updates(Changed::Arguments, num_args),
                    num_svm_args: Size, svm_args: Updates(Changed::SvmArguments, num_svm_args),
                    num_offsets: Size, offsets: Updates(Changed::Offsets, num_offsets),
                    num_globals: Size, global_sizes: Updates(Changed::GlobalSizes, num_globals),
                    num_locals: Size, local_sizes: Updates(Changed::LocalSizes, num_locals),
                    num_exec_infos: Size, exec_infos: Updates(Changed::ExecInfo, num_exec_infos),
                    num_events_in_wait_list: U32, event_wait_list: Waits,
                    event: NewEvent) -> Status;
            }
            by_pointer {
                // A launch on a recordable queue. The recorder adds the first argument.
                [] 0 Launch fn clEnqueueNDRangeKernel_recorded(recording: Object(CommandBuffer),
                    command_queue: Object(Queue), kernel: Object(Kernel), work_dim: U32,
                    global_work_offset: Sizes(work_dim), global_work_size: Sizes(work_dim),
                    local_work_size: Sizes(work_dim), num_events_in_wait_list: U32,
                    event_wait_list: Waits, event: NewEvent) -> Status;
                [74] 0 Aside fn clGetGLContextInfoKHR(properties: Properties, param_name: Info,
                    param_value_size: Size, param_value: Answer(param_value_size),
                    param_value_size_ret: OutU64) -> Status;
                [89] 0 SubDevices fn clCreateSubDevicesEXT(in_device: Object(Device),
                    properties: Partition, num_entries: U32,
                    out_devices: OutObjects(Device, num_entries), num_devices: OutU32) -> Status;
                [90] 0 Retain fn clRetainDeviceEXT(device: Object(Device)) -> Status;
                [91] 0 Release fn clReleaseDeviceEXT(device: Object(Device)) -> Status;
                [92] 0 Import fn clCreateEventFromGLsyncKHR(context: Object(Context), sync: Opaque,
                    errcode_ret: Errcode) -> New(Event);
                [119] 0 Import fn clCreateFromEGLImageKHR(context: Object(Context),
                    egldisplay: Opaque, eglimage: Opaque, flags: Flags(MEM_FLAGS),
                    properties: Properties, errcode_ret: Errcode) -> New(Mem);
                [120] 0 Acquire fn clEnqueueAcquireEGLObjectsKHR(command_queue: Object(Queue),
                    num_objects: U32, mem_objects: Objects(Mem, num_objects),
                    num_events_in_wait_list: U32, event_wait_list: Waits,
                    event: NewEvent) -> Status;
                [121] 0 GiveBack fn clEnqueueReleaseEGLObjectsKHR(command_queue: Object(Queue),
                    num_objects: U32, mem_objects: Objects(Mem, num_objects),
                    num_events_in_wait_list: U32, event_wait_list: Waits,
                    event: NewEvent) -> Status;
                [122] 0 Import fn clCreateEventFromEGLSyncKHR(context: Object(Context),
                    sync: Opaque, display: Opaque, errcode_ret: Errcode) -> New(Event);
                [136] 0 Query fn clGetKernelSubGroupInfoKHR(kernel: Object(Kernel),
                    device: Object(Device), param_name: Info, input_value_size: Size,
                    input_value: Bytes(input_value_size), param_value_size: Size,
                    param_value: Answer(param_value_size), param_value_size_ret: OutU64) -> Status;
                [] 0 Queue fn clCreateCommandQueueWithPropertiesKHR(context: Object(Context),
                    device: Object(Device), properties: Properties,
                    errcode_ret: Errcode) -> New(Queue);
                [] 0 Program fn clCreateProgramWithILKHR(context: Object(Context), il: Blob(length),
                    length: Size, errcode_ret: Errcode) -> New(Program);
                [] 0 Query fn clGetKernelSuggestedLocalWorkSizeKHR(command_queue: Object(Queue),
                    kernel: Object(Kernel), work_dim: U32, global_work_offset: Sizes(work_dim),
                    global_work_size: Sizes(work_dim),
                    suggested_local_work_size: OutSizes(work_dim)) -> Status;
                [] 0 Plain fn clSetContentSizeBufferPoCL(buffer: Object(Mem),
                    content_size_buffer: Object(Mem)) -> Status;
                [] 0 Aside fn clGetDeviceImageInfoQCOM(device: Object(Device), image_width: Size,
                    image_height: Size, image_format: Struct(IMAGE_FORMAT, 8), param_name: Info,
                    param_value_size: Size, param_value: Answer(param_value_size),
                    param_value_size_ret: OutU64) -> Status;
                // cl_intel_unified_shared_memory
                [] 0 SvmAlloc fn clHostMemAllocINTEL(context: Object(Context),
                    properties: Properties, size: Size, alignment: U32,
                    errcode_ret: Errcode) -> New(Allocation);
                [] 0 SvmAlloc fn clDeviceMemAllocINTEL(context: Object(Context),
                    device: Object(Device), properties: Properties, size: Size, alignment: U32,
                    errcode_ret: Errcode) -> New(Allocation);
                [] 0 SvmAlloc fn clSharedMemAllocINTEL(context: Object(Context),
                    device: Object(Device), properties: Properties, size: Size, alignment: U32,
                    errcode_ret: Errcode) -> New(Allocation);
                [] 0 SvmFree fn clMemFreeINTEL(context: Object(Context), ptr: Svm) -> Status;
                [] 0 SvmFree fn clMemBlockingFreeINTEL(context: Object(Context),
                    ptr: Svm) -> Status;
                [] 0 Query fn clGetMemAllocInfoINTEL(context: Object(Context), ptr: Svm,
                    param_name: Info, param_value_size: Size, param_value: Answer(param_value_size),
                    param_value_size_ret: OutU64) -> Status;
                [] 0 SetArgPointer fn clSetKernelArgMemPointerINTEL(kernel: Object(Kernel),
                    arg_index: U32, arg_value: Svm) -> Status;
                [] 0 Command fn clEnqueueMemFillINTEL(command_queue: Object(Queue),
                    dst_ptr: SvmTarget, pattern: Bytes(pattern_size), pattern_size: Size,
                    size: Size, num_events_in_wait_list: U32, event_wait_list: Waits,
                    event: NewEvent) -> Status;
                [] 0 Command fn clEnqueueMemsetINTEL(command_queue: Object(Queue),
                    dst_ptr: SvmTarget, value: I32, size: Size, num_events_in_wait_list: U32,
                    event_wait_list: Waits, event: NewEvent) -> Status;
                [] 0 SvmCopy fn clEnqueueMemcpyINTEL(command_queue: Object(Queue),
                    blocking: Blocking, dst_ptr: SvmTarget, src_ptr: Svm, size: Size,
                    num_events_in_wait_list: U32, event_wait_list: Waits,
                    event: NewEvent) -> Status;
                [] 0 Command fn clEnqueueMemAdviseINTEL(command_queue: Object(Queue), ptr: Svm,
                    size: Size, advice: U32, num_events_in_wait_list: U32, event_wait_list: Waits,
                    event: NewEvent) -> Status;
                [] 0 Command fn clEnqueueMigrateMemINTEL(command_queue: Object(Queue), ptr: Svm,
                    size: Size, flags: Flags(MIGRATION_FLAGS), num_events_in_wait_list: U32,
                    event_wait_list: Waits, event: NewEvent) -> Status;
                [] 0 Memory fn clCreateBufferWithPropertiesINTEL(context: Object(Context),
                    properties: Properties, flags: Flags(MEM_FLAGS), size: Size, host_ptr: Host,
                    errcode_ret: Errcode) -> New(Mem);
                // cl_khr_command_buffer
                [] 0 Plain fn clCreateCommandBufferKHR(num_queues: U32,
                    queues: Objects(Queue, num_queues), properties: Properties,
                    errcode_ret: Errcode) -> New(CommandBuffer);
                [] 0 Plain fn clFinalizeCommandBufferKHR(
                    command_buffer: Object(CommandBuffer)) -> Status;
                [] 0 Retain fn clRetainCommandBufferKHR(
                    command_buffer: Object(CommandBuffer)) -> Status;
                [] 0 Release fn clReleaseCommandBufferKHR(
                    command_buffer: Object(CommandBuffer)) -> Status;
                [] 0 Query fn clGetCommandBufferInfoKHR(command_buffer: Object(CommandBuffer),
                    param_name: Info, param_value_size: Size, param_value: Answer(param_value_size),
                    param_value_size_ret: OutU64) -> Status;
                [] 0 Commands fn clEnqueueCommandBufferKHR(num_queues: U32,
                    queues: Objects(Queue, num_queues), command_buffer: Object(CommandBuffer),
                    num_events_in_wait_list: U32, event_wait_list: Waits,
                    event: NewEvent) -> Status;
                [] 0 Launch fn clCommandNDRangeKernelKHR(command_buffer: Object(CommandBuffer),
                    command_queue: Object(Queue), properties: Properties, kernel: Object(Kernel),
                    work_dim: U32, global_work_offset: Sizes(work_dim),
                    global_work_size: Sizes(work_dim), local_work_size: Sizes(work_dim),
                    num_sync_points_in_wait_list: U32,
                    sync_point_wait_list: SyncPoints(num_sync_points_in_wait_list),
                    sync_point: OutU32, mutable_handle: OutU64) -> Status;
                [] 0 Command fn clCommandSVMMemcpyKHR(command_buffer: Object(CommandBuffer),
                    command_queue: Object(Queue), properties: Properties, dst_ptr: SvmTarget,
                    src_ptr: Svm, size: Size, num_sync_points_in_wait_list: U32,
                    sync_point_wait_list: SyncPoints(num_sync_points_in_wait_list),
                    sync_point: OutU32, mutable_handle: OutU64) -> Status;
                [] 0 Command fn clCommandSVMMemFillKHR(command_buffer: Object(CommandBuffer),
                    command_queue: Object(Queue), properties: Properties, svm_ptr: SvmTarget,
                    pattern: Bytes(pattern_size), pattern_size: Size, size: Size,
                    num_sync_points_in_wait_list: U32,
                    sync_point_wait_list: SyncPoints(num_sync_points_in_wait_list),
                    sync_point: OutU32, mutable_handle: OutU64) -> Status;
                [] 0 Command fn clCommandBarrierWithWaitListKHR(
                    command_buffer: Object(CommandBuffer), command_queue: Object(Queue),
                    properties: Properties, num_sync_points_in_wait_list: U32,
                    sync_point_wait_list: SyncPoints(num_sync_points_in_wait_list),
                    sync_point: OutU32, mutable_handle: OutU64) -> Status;
                [] 0 Command fn clCommandCopyBufferKHR(command_buffer: Object(CommandBuffer),
                    command_queue: Object(Queue), properties: Properties, src_buffer: Object(Mem),
                    dst_buffer: Target, src_offset: Size, dst_offset: Size, size: Size,
                    num_sync_points_in_wait_list: U32,
                    sync_point_wait_list: SyncPoints(num_sync_points_in_wait_list),
                    sync_point: OutU32, mutable_handle: OutU64) -> Status;
                [] 0 Command fn clCommandCopyBufferRectKHR(command_buffer: Object(CommandBuffer),
                    command_queue: Object(Queue), properties: Properties, src_buffer: Object(Mem),
                    dst_buffer: Target, src_origin: Triple, dst_origin: Triple, region: Triple,
                    src_row_pitch: Size, src_slice_pitch: Size, dst_row_pitch: Size,
                    dst_slice_pitch: Size, num_sync_points_in_wait_list: U32,
                    sync_point_wait_list: SyncPoints(num_sync_points_in_wait_list),
                    sync_point: OutU32, mutable_handle: OutU64) -> Status;
                [] 0 Command fn clCommandCopyBufferToImageKHR(command_buffer: Object(CommandBuffer),
                    command_queue: Object(Queue), properties: Properties, src_buffer: Object(Mem),
                    dst_image: Target, src_offset: Size, dst_origin: Triple, region: Triple,
                    num_sync_points_in_wait_list: U32,
                    sync_point_wait_list: SyncPoints(num_sync_points_in_wait_list),
                    sync_point: OutU32, mutable_handle: OutU64) -> Status;
                [] 0 Command fn clCommandCopyImageKHR(command_buffer: Object(CommandBuffer),
                    command_queue: Object(Queue), properties: Properties, src_image: Object(Mem),
                    dst_image: Target, src_origin: Triple, dst_origin: Triple, region: Triple,
                    num_sync_points_in_wait_list: U32,
                    sync_point_wait_list: SyncPoints(num_sync_points_in_wait_list),
                    sync_point: OutU32, mutable_handle: OutU64) -> Status;
                [] 0 Command fn clCommandCopyImageToBufferKHR(command_buffer: Object(CommandBuffer),
                    command_queue: Object(Queue), properties: Properties, src_image: Object(Mem),
                    dst_buffer: Target, src_origin: Triple, region: Triple, dst_offset: Size,
                    num_sync_points_in_wait_list: U32,
                    sync_point_wait_list: SyncPoints(num_sync_points_in_wait_list),
                    sync_point: OutU32, mutable_handle: OutU64) -> Status;
                [] 0 Command fn clCommandFillBufferKHR(command_buffer: Object(CommandBuffer),
                    command_queue: Object(Queue), properties: Properties, buffer: Target,
                    pattern: Bytes(pattern_size), pattern_size: Size, offset: Size, size: Size,
                    num_sync_points_in_wait_list: U32,
                    sync_point_wait_list: SyncPoints(num_sync_points_in_wait_list),
                    sync_point: OutU32, mutable_handle: OutU64) -> Status;
                [] 0 Command fn clCommandFillImageKHR(command_buffer: Object(CommandBuffer),
                    command_queue: Object(Queue), properties: Properties, image: Target,
                    fill_color: FillColor, origin: Triple, region: Triple,
                    num_sync_points_in_wait_list: U32,
                    sync_point_wait_list: SyncPoints(num_sync_points_in_wait_list),
                    sync_point: OutU32, mutable_handle: OutU64) -> Status;
                // Before its version 0.9.5, the same commands had no `properties`.
                [] 0 Command fn clCommandBarrierWithWaitListKHR_before_0_9_5(
                    command_buffer: Object(CommandBuffer), command_queue: Object(Queue),
                    num_sync_points_in_wait_list: U32,
                    sync_point_wait_list: SyncPoints(num_sync_points_in_wait_list),
                    sync_point: OutU32, mutable_handle: OutU64) -> Status;
                [] 0 Command fn clCommandCopyBufferKHR_before_0_9_5(
                    command_buffer: Object(CommandBuffer), command_queue: Object(Queue),
                    src_buffer: Object(Mem), dst_buffer: Target, src_offset: Size, dst_offset: Size,
                    size: Size, num_sync_points_in_wait_list: U32,
                    sync_point_wait_list: SyncPoints(num_sync_points_in_wait_list),
                    sync_point: OutU32, mutable_handle: OutU64) -> Status;
                [] 0 Command fn clCommandCopyBufferRectKHR_before_0_9_5(
                    command_buffer: Object(CommandBuffer), command_queue: Object(Queue),
                    src_buffer: Object(Mem), dst_buffer: Target, src_origin: Triple,
                    dst_origin: Triple, region: Triple, src_row_pitch: Size, src_slice_pitch: Size,
                    dst_row_pitch: Size, dst_slice_pitch: Size, num_sync_points_in_wait_list: U32,
                    sync_point_wait_list: SyncPoints(num_sync_points_in_wait_list),
                    sync_point: OutU32, mutable_handle: OutU64) -> Status;
                [] 0 Command fn clCommandCopyBufferToImageKHR_before_0_9_5(
                    command_buffer: Object(CommandBuffer), command_queue: Object(Queue),
                    src_buffer: Object(Mem), dst_image: Target, src_offset: Size,
                    dst_origin: Triple, region: Triple, num_sync_points_in_wait_list: U32,
                    sync_point_wait_list: SyncPoints(num_sync_points_in_wait_list),
                    sync_point: OutU32, mutable_handle: OutU64) -> Status;
                [] 0 Command fn clCommandCopyImageKHR_before_0_9_5(
                    command_buffer: Object(CommandBuffer), command_queue: Object(Queue),
                    src_image: Object(Mem), dst_image: Target, src_origin: Triple,
                    dst_origin: Triple, region: Triple, num_sync_points_in_wait_list: U32,
                    sync_point_wait_list: SyncPoints(num_sync_points_in_wait_list),
                    sync_point: OutU32, mutable_handle: OutU64) -> Status;
                [] 0 Command fn clCommandCopyImageToBufferKHR_before_0_9_5(
                    command_buffer: Object(CommandBuffer), command_queue: Object(Queue),
                    src_image: Object(Mem), dst_buffer: Target, src_origin: Triple, region: Triple,
                    dst_offset: Size, num_sync_points_in_wait_list: U32,
                    sync_point_wait_list: SyncPoints(num_sync_points_in_wait_list),
                    sync_point: OutU32, mutable_handle: OutU64) -> Status;
                [] 0 Command fn clCommandFillBufferKHR_before_0_9_5(
                    command_buffer: Object(CommandBuffer), command_queue: Object(Queue),
                    buffer: Target, pattern: Bytes(pattern_size), pattern_size: Size, offset: Size,
                    size: Size, num_sync_points_in_wait_list: U32,
                    sync_point_wait_list: SyncPoints(num_sync_points_in_wait_list),
                    sync_point: OutU32, mutable_handle: OutU64) -> Status;
                [] 0 Command fn clCommandFillImageKHR_before_0_9_5(
                    command_buffer: Object(CommandBuffer), command_queue: Object(Queue),
                    image: Target, fill_color: FillColor, origin: Triple, region: Triple,
                    num_sync_points_in_wait_list: U32,
                    sync_point_wait_list: SyncPoints(num_sync_points_in_wait_list),
                    sync_point: OutU32, mutable_handle: OutU64) -> Status;
                [] 0 Command fn clCommandSVMMemcpyKHR_before_0_9_5(
                    command_buffer: Object(CommandBuffer), command_queue: Object(Queue),
                    dst_ptr: SvmTarget, src_ptr: Svm, size: Size, num_sync_points_in_wait_list: U32,
                    sync_point_wait_list: SyncPoints(num_sync_points_in_wait_list),
                    sync_point: OutU32, mutable_handle: OutU64) -> Status;
                [] 0 Command fn clCommandSVMMemFillKHR_before_0_9_5(
                    command_buffer: Object(CommandBuffer), command_queue: Object(Queue),
                    svm_ptr: SvmTarget, pattern: Bytes(pattern_size), pattern_size: Size,
                    size: Size, num_sync_points_in_wait_list: U32,
                    sync_point_wait_list: SyncPoints(num_sync_points_in_wait_list),
                    sync_point: OutU32, mutable_handle: OutU64) -> Status;
                // cl_ext_buffer_device_address
                [] 0 SetArgPointer fn clSetKernelArgDevicePointerEXT(kernel: Object(Kernel),
                    arg_index: U32, arg_value: U64) -> Status;
            }
        }
    };
}
